# Redis, workers, Flower and the metrics. It needs the secrets that docs/how-to/fleet.md creates.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../config
  - redis.yaml
  - worker.yaml
  - flower.yaml
  - metrics.yaml
patches:
  - path: common.yaml
    target: {kind: Deployment}
configMapGenerator:
  - name: pairwise
    literals:
      # s3://BUCKET/PREFIX, with its login in the secret pairwise-storage. While it is empty, traces are kept in Redis.
      - PAIRWISE_STORAGE_URL=
      - PAIRWISE_LOG_FORMAT=json
      - PAIRWISE_WORKER_CONCURRENCY=32
      - PAIRWISE_GRACE_SECONDS=120
      - PAIRWISE_ALLOW_ENDPOINTS=https://api.openai.com/v1,https://api.anthropic.com
images:
  # Set newName to where you have pushed the image.
  - name: pairwise-workers
    newName: pairwise-workers
    newTag: 0.2.0
