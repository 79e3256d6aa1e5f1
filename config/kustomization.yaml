# Hands redis.conf to deploy/kubernetes: kustomize reads a file only from its own folder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: pairwise-redis
    files: [redis.conf]
