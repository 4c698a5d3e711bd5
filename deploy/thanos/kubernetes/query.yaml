# UNTESTED. Grafana's data source is http://thanos-query:10902.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: thanos-query
spec:
  replicas: 2
  selector:
    matchLabels: {app: thanos-query}
  template:
    metadata:
      labels: {app: thanos-query}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 65534, runAsGroup: 65534}
      containers:
        - name: thanos
          image: thanos
          args:
            - query
            - --http-address=:10902
            - --grpc-address=127.0.0.1:10901
            - --query.replica-label=millrace_node
            - --deduplication.func=chain
            - --no-query.partial-response
            - "--selector.relabel-config=[{action: keep, source_labels: [millrace_node], regex: .+}]"
            - |
              --endpoint.sd-config={"endpoints": [
                {"address": "millrace-0.millrace:10901"},
                {"address": "millrace-1.millrace:10901"},
                {"address": "millrace-2.millrace:10901"}]}
          ports:
            - {name: http, containerPort: 10902}
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: thanos-query
spec:
  selector: {app: thanos-query}
  ports:
    - {name: http, port: 10902}
