apiVersion: v1
kind: Service
metadata:
  name: pairwise-redis
spec:
  selector: {app: pairwise-redis}
  ports:
    - {name: redis, port: 6379}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: pairwise-redis
spec:
  serviceName: pairwise-redis
  selector:
    matchLabels: {app: pairwise-redis}
  template:
    metadata:
      labels: {app: pairwise-redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: main
          image: redis:7.2-alpine
          command: [redis-server]
          args: [/etc/redis/redis.conf, --bind, 0.0.0.0, --dir, /data, --requirepass, $(REDISCLI_AUTH)]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: pairwise-logins, key: REDIS_PASSWORD}
          ports:
            - {name: redis, containerPort: 6379}
          # No liveness probe: a Redis that is reading its data back must not be killed for it.
          readinessProbe:
            exec:
              command: [sh, -c, "redis-cli -p 6379 ping | grep -q PONG"]
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 4Gi}  # Twice maxmemory.
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/redis}
      volumes:
        - name: config
          configMap: {name: pairwise-redis}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
