# The base, with workers that scale from zero. KEDA must be installed in the cluster.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pairwise
resources:
  - ../base
  - scaling.yaml
replacements:
  # One pod for each PAIRWISE_WORKER_CONCURRENCY slots that are wanted.
  - source: {kind: ConfigMap, name: pairwise, fieldPath: data.PAIRWISE_WORKER_CONCURRENCY}
    targets:
      - select: {kind: ScaledObject}
        fieldPaths: [spec.triggers.0.metadata.targetValue]
