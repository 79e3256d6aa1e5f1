# What the worker, Flower and the metrics share.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: each
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # They would arrive as PAIRWISE_* and FLOWER_* variables.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: main
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: pairwise-logins, key: REDIS_PASSWORD}
            - name: PAIRWISE_REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@pairwise-redis:6379/0
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
