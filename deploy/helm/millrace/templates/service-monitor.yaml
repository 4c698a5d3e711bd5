{{- if .Values.serviceMonitor.enabled }}
{{- $name := include "millrace.name" . -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{- include "millrace.labels" (list . "node") | fromYaml | merge (.Values.serviceMonitor.labels | default dict | deepCopy) | toYaml | nindent 4 }}
spec:
  # The job is then "millrace", which the alert MillraceDown looks for.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "millrace.selector" (list . "node-names") | nindent 6 }}
  endpoints:
    - port: http
      scheme: {{ include "millrace.scheme" . }}
      {{- with .Values.serviceMonitor.interval }}
      interval: {{ . }}
      {{- end }}
      {{- with .Values.auth.secretName }}
      authorization:
        credentials: {name: {{ quote . }}, key: read}
      {{- end }}
      {{- with .Values.tls.secretName }}
      tlsConfig:
        serverName: {{ $name }}.{{ $.Release.Namespace }}.svc
        ca:
          secret: {name: {{ quote . }}, key: ca.crt}
      {{- end }}
{{- end }}
