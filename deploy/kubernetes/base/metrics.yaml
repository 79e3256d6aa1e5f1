apiVersion: v1
kind: Service
metadata:
  name: pairwise-metrics
spec:
  selector: {app: pairwise-metrics}
  ports:
    - {name: http, port: 9555}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pairwise-metrics
spec:
  selector:
    matchLabels: {app: pairwise-metrics}
  template:
    metadata:
      labels: {app: pairwise-metrics}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9555"
    spec:
      containers:
        - name: main
          image: pairwise-workers
          args: [metrics, --address, 0.0.0.0, --port, "9555"]
          envFrom:
            - configMapRef: {name: pairwise}
          ports:
            - {name: http, containerPort: 9555}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 30
            periodSeconds: 30
            timeoutSeconds: 15
          resources:
            requests: {cpu: 20m, memory: 96Mi}
            limits: {memory: 256Mi}
