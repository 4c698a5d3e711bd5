{{- $name := include "millrace.name" . }}
{{- $node := list . "node" -}}
# The nodes that are ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "millrace.labels" $node | nindent 4 }}
spec:
  selector: {{- include "millrace.selector" $node | nindent 4 }}
  # So that a graph does not change between refreshes.
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: 9201, targetPort: http}
---
# Each node by its name. One that is not ready must get writes, and reach its peers.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-nodes
  labels: {{- include "millrace.labels" (list . "node-names") | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "millrace.selector" $node | nindent 4 }}
  ports:
    - {name: http, port: 9201, targetPort: http}
    {{- if eq .Values.topology "thanos" }}
    - {name: grpc, port: 10901, targetPort: grpc}
    {{- end }}
