{{/* Short enough for the suffixes that Kubernetes adds to a StatefulSet's name. */}}
{{- define "millrace.name" -}}
{{- $name := contains "millrace" .Release.Name | ternary .Release.Name (print .Release.Name "-millrace") -}}
{{- if or (gt (len $name) 52) (not (regexMatch "^[a-z][a-z0-9-]*$" $name)) -}}
{{- fail (printf "%q cannot name a Service and a StatefulSet: begin the release's name with a letter, leave out dots, and keep this within 52 characters" $name) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* These three take (list $ COMPONENT). */}}
{{- define "millrace.selector" -}}
app.kubernetes.io/name: millrace
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "millrace.labels" -}}
{{ include "millrace.selector" . }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end -}}

{{- define "millrace.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "millrace.name" (first .) }}-{{ last . }}
  labels: {{- include "millrace.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "millrace.selector" . | nindent 6 }}
{{- end -}}

{{- define "millrace.nodeCount" -}}
{{- get (dict "single" 1 "pair" 2 "thanos" 3) .Values.topology -}}
{{- end -}}

{{/* The DNS name of each node, with spaces between them. */}}
{{- define "millrace.hosts" -}}
{{- $name := include "millrace.name" . -}}
{{- range until (include "millrace.nodeCount" . | int) -}}
{{- if . }} {{ end }}{{ $name }}-{{ . }}.{{ $name }}-nodes.{{ $.Release.Namespace }}.svc
{{- end -}}
{{- end -}}

{{/* Of a size of Kubernetes, such as 5G or 5Gi, or of Millrace, whose 5GB is 5Gi. */}}
{{- define "millrace.megabytes" -}}
{{- $units := dict "M" 1 "G" 1000 "T" 1000000 "Mi" 1.048576 "Gi" 1073.741824 "Ti" 1099511.627776 -}}
{{- mulf (regexFind "^[0-9.]+" .) (get $units (regexFind "[A-Za-z]+$" . | replace "B" "i")) | int64 -}}
{{- end -}}

{{/* Kubernetes goes on sending requests for a moment after it has begun to stop a pod. */}}
{{- define "millrace.lingering" -}}
{{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version -}}
lifecycle:
  preStop: {sleep: {seconds: 5}}
{{- end -}}
{{- end -}}

{{- define "millrace.scheme" -}}
{{- if .Values.tls.secretName }}https{{ else }}http{{ end -}}
{{- end -}}

{{- define "millrace.podSettings" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65534
  runAsGroup: 65534
  fsGroup: 65534
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end -}}

{{/* Takes the scheme. A server is healthy once it listens, so a long replay is not cut short. */}}
{{- define "millrace.containerSettings" -}}
livenessProbe:
  httpGet: {path: /-/healthy, port: http, scheme: {{ upper . }}}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /-/ready, port: http, scheme: {{ upper . }}}
  periodSeconds: 2
  timeoutSeconds: 5
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}
