{{- $name := include "millrace.name" . }}

{{- $config := .Values.config | default dict | deepCopy }}
{{- range $file, $_ := .Values.rules }}
{{- $_ := set $config "rule_files" (append ($config.rule_files | default list) (print "/etc/millrace/config/rules-" $file)) }}
{{- end }}

{{- $web := dict }}
{{- if .Values.auth.enabled }}
{{- $tokens := dict }}
{{- range list "read" "write" "admin" }}
{{- $_ := set $tokens . (dict "token_file" (print "/etc/millrace/tokens/" .) "rights" (list .)) }}
{{- end }}
{{- $web = merge (dict "bearer_tokens" $tokens) (.Values.auth.webConfig | default dict | deepCopy) }}
{{- end }}
{{- if .Values.tls.secretName }}
{{- $_ := set $web "tls_server_config" (dict "cert_file" "/etc/millrace/tls/tls.crt" "key_file" "/etc/millrace/tls/tls.key") }}
{{- end -}}

apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "millrace.labels" (list . "node") | nindent 4 }}
data:
  millrace.yml: | {{- toYaml $config | nindent 4 }}
  {{- with $web }}
  web.yml: | {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- range $file, $rules := .Values.rules }}
  rules-{{ $file }}: {{ kindIs "string" $rules | ternary $rules (toYaml $rules) | toJson }}
  {{- end }}
  {{- with .Values.bucket }}
  {{- if .name }}
  {{- /* A prefix has one writer. */}}
  {{- $settings := merge (dict "bucket" .name "endpoint" .endpoint) (.config | default dict | deepCopy) }}
  {{- with .region }}{{ $_ := set $settings "region" . }}{{ end }}
  {{- $prefix := .prefix | default $.Release.Namespace }}
  {{- range until (include "millrace.nodeCount" $ | int) }}
  bucket-{{ $name }}-{{ . }}.yml: |
    type: S3
    prefix: {{ printf "%s/%s-%d" $prefix $name . | quote }}
    config: {{- toYaml $settings | nindent 6 }}
  {{- end }}
  {{- end }}
  {{- end }}
