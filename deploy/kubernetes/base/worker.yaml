# With no `replicas`, so that applying this again undoes neither `kubectl scale` nor KEDA.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pairwise-worker
spec:
  selector:
    matchLabels: {app: pairwise-worker}
  template:
    metadata:
      labels: {app: pairwise-worker}
    spec:
      # Longer than PAIRWISE_GRACE_SECONDS, after which a worker hands its cases back.
      terminationGracePeriodSeconds: 135
      containers:
        - name: main
          image: pairwise-workers
          args: [worker]
          envFrom:
            - configMapRef: {name: pairwise}
            - secretRef: {name: pairwise-storage, optional: true}
            - secretRef: {name: pairwise-api-keys, optional: true}
          startupProbe:
            exec:
              command: [pairwise, health]
            periodSeconds: 5
            timeoutSeconds: 15
            failureThreshold: 36
          # It passes while Redis is away, so an outage restarts nobody.
          livenessProbe:
            exec:
              command: [pairwise, health]
            periodSeconds: 30
            timeoutSeconds: 15
            failureThreshold: 3
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}  # With room for four processes that run suspect cases alone.
