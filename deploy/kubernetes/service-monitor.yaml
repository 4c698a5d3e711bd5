# For the Prometheus Operator. Untested: no cluster has run this manifest.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: millrace
  labels: {app.kubernetes.io/name: millrace}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: millrace}
  endpoints:
    - port: http
