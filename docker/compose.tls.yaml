# Added to compose.yaml, for several machines with mutual TLS. See docs/deployment.md.
# Workers must reach each other, so the containers use their machine's network. Only Dask's TLS
# ports listen on GIMV_HOST. The dashboard, JupyterLab and the health checks stay on loopback.
name: gimv-tls

x-service: &service
  network_mode: host
  ipc: host

x-environment: &environment
  DASK_SCHEDULER_ADDRESS: &address tls://${GIMV_SCHEDULER:-${GIMV_HOST:-127.0.0.1}}:8786
  DASK_GIMV__SCHEDULER: *address
  DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /run/secrets/ca.pem

x-worker: &worker
  <<: *service
  secrets: [ca.pem, worker.pem, worker.key]
  environment:
    <<: *environment
    DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /run/secrets/worker.pem
    DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY: /run/secrets/worker.key

services:
  scheduler:
    <<: *service
    command: >-
      dask scheduler --protocol tls --host ${GIMV_HOST:-127.0.0.1} --port 8786
      --dashboard-address 127.0.0.1:8787
    ports: !reset []
    shm_size: !reset null
    secrets: [ca.pem, scheduler.pem, scheduler.key]
    environment:
      <<: *environment
      DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /run/secrets/scheduler.pem
      DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY: /run/secrets/scheduler.key

  cpu:
    <<: *worker
    depends_on:
      scheduler: !reset null
    command: >-
      dask worker --protocol tls --host ${GIMV_HOST:-127.0.0.1} --memory-limit 0
      --no-dashboard --dashboard-address 127.0.0.1:8788

  gpu:
    <<: *worker
    depends_on:
      scheduler: !reset null
    command: >-
      dask cuda worker --protocol tls --host ${GIMV_HOST:-127.0.0.1} --memory-limit 0
      --no-dashboard --dashboard-address 127.0.0.1:8789

  lab:
    <<: *service
    command: jupyter lab --no-browser --ip 127.0.0.1 --port 8888 --port-retries 0
    ports: !reset []
    secrets: [ca.pem, client.pem, client.key]
    environment:
      <<: *environment
      DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /run/secrets/client.pem
      DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY: /run/secrets/client.key

secrets:
  ca.pem: {file: "${GIMV_CERTIFICATES:?name the folder that gimv certificates made}/ca.pem"}
  scheduler.pem: {file: "${GIMV_CERTIFICATES}/scheduler.pem"}
  scheduler.key: {file: "${GIMV_CERTIFICATES}/scheduler.key"}
  worker.pem: {file: "${GIMV_CERTIFICATES}/worker.pem"}
  worker.key: {file: "${GIMV_CERTIFICATES}/worker.key"}
  client.pem: {file: "${GIMV_CERTIFICATES}/client.pem"}
  client.key: {file: "${GIMV_CERTIFICATES}/client.key"}
