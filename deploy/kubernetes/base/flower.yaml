apiVersion: v1
kind: Service
metadata:
  name: pairwise-flower
spec:
  selector: {app: pairwise-flower}
  ports:
    - {name: http, port: 5555}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pairwise-flower
spec:
  selector:
    matchLabels: {app: pairwise-flower}
  template:
    metadata:
      labels: {app: pairwise-flower}
    spec:
      containers:
        - name: main
          image: pairwise-workers
          args: [flower, --address, 0.0.0.0, --port, "5555"]
          envFrom:
            - configMapRef: {name: pairwise}
            - secretRef: {name: pairwise-storage, optional: true}
          env:
            - name: FLOWER_BASIC_AUTH
              valueFrom:
                secretKeyRef: {name: pairwise-logins, key: FLOWER_BASIC_AUTH}
          ports:
            - {name: http, containerPort: 5555}
          readinessProbe:
            httpGet: {path: /healthcheck, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthcheck, port: http}
            initialDelaySeconds: 30
            periodSeconds: 30
            timeoutSeconds: 15
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 512Mi}
