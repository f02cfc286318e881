# A gimv cluster on one machine:  docker compose -f docker/compose.yaml up --build
# Whoever reaches the scheduler's port can run code, so it is not published.
name: gimv

x-build: &build
  context: ..
  dockerfile: docker/Dockerfile
  args:
    USER_ID: ${GIMV_UID:-1000}

x-service: &service
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# One /dev/shm, one temporary folder and one user let these exchange vectors through memory.
x-member: &member
  <<: *service
  ipc: service:scheduler
  ulimits:
    memlock: {soft: -1, hard: -1}
  volumes: &volumes
    - data:/data
    - ${GIMV_INPUT:-input}:/data/input:ro
    - scratch:/scratch
  depends_on:
    scheduler: {condition: service_healthy}
    setup: {condition: service_completed_successfully}

x-environment: &environment
  DASK_SCHEDULER_ADDRESS: &address tcp://scheduler:8786
  DASK_GIMV__SCHEDULER: *address
  DASK_DISTRIBUTED__DASHBOARD__LINK: http://127.0.0.1:8787/status
  # Sampling stacks would take the GIL from the threads that feed the kernels.
  DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED: "False"

services:
  # Docker fills a new volume from the image of the container that mounts it, and can fail if two
  # are created at once. This one is created first, and alone.
  setup:
    <<: *service
    build: {<<: *build, target: cpu}
    command: ["true"]
    restart: "no"
    network_mode: none
    volumes: *volumes

  scheduler:
    <<: *service
    build: {<<: *build, target: cpu}
    command: dask scheduler --host 0.0.0.0 --port 8786 --dashboard-address 0.0.0.0:8787
    environment:
      HEALTH_URL: http://127.0.0.1:8787/health
    ipc: shareable
    shm_size: ${GIMV_SHM:-64gb} # a ceiling: only what is used takes memory
    ports: ["127.0.0.1:8787:8787"]

  # Dask's memory limit would count the mapped graph. gimv keeps to a budget of its own.
  cpu:
    <<: *member
    build: {<<: *build, target: cpu}
    command: dask worker --memory-limit 0 --no-dashboard --dashboard-address 127.0.0.1:8788
    environment:
      <<: *environment
      HEALTH_URL: http://127.0.0.1:8788/health

  # One container has every GPU, with a worker for each, so CUDA IPC stays inside it.
  # It has no --device-memory-limit, which dask-cuda refuses on a GPU with unified memory.
  gpu:
    <<: *member
    profiles: [gpu]
    build: {<<: *build, target: cuda}
    command: >-
      dask cuda worker --memory-limit 0
      --no-dashboard --dashboard-address 127.0.0.1:8789
    environment:
      <<: *environment
      HEALTH_URL: http://127.0.0.1:8789/health
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

  # Jupyter makes a random token at each start, and logs a link that has it.
  lab:
    <<: *member
    build: {<<: *build, target: lab}
    command: jupyter lab --no-browser --ip 0.0.0.0 --port 8888 --port-retries 0
    environment:
      <<: *environment
      HEALTH_URL: http://127.0.0.1:8888/api
    ports: ["127.0.0.1:8888:8888"]

volumes:
  data:
  input:
  scratch:
