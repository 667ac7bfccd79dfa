queues:
  texts: {concurrency: 2}    # so at most two copies of the model in each worker
jobs:
  classify:
    command: [python3, -u, classify.py]
    warm: true
    timeout: 1m
    recycle-memory: 4GiB
