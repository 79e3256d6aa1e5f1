# A Celery queue holds only a window of a run, so its length says nothing. `pairwise metrics` reads the ledger.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: pairwise-worker
spec:
  scaleTargetRef:
    name: pairwise-worker
  minReplicaCount: 0
  # A large run wants them all, so choose what your providers' rate limits can feed.
  maxReplicaCount: 10
  pollingInterval: 10
  cooldownPeriod: 300
  triggers:
    - type: metrics-api
      metricType: AverageValue
      metadata:
        # KEDA calls from its own namespace, so this has the fleet's in it.
        url: http://pairwise-metrics.pairwise.svc:9555/demand
        valueLocation: slots_wanted
        targetValue: "32"
        activationTargetValue: "0"
