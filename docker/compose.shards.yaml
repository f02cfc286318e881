# Added to compose.yaml, to try a graph in shards on one machine. See docs/deployment.md.
# Each CPU worker has its own shared memory and scratch volume, so gimv takes it for a host.
name: gimv-shards

services:
  cpu:
    ipc: private
    shm_size: ${GIMV_SHM:-64gb}
    volumes: [/scratch]
    deploy:
      replicas: ${GIMV_HOSTS:-4}
