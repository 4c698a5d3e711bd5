{{- /* Slips that lie between values, which the schema could not put into words. */ -}}
{{- if not .Values.image.repository }}
{{- fail "set image.repository: build the Dockerfile, and push the image to where your cluster can pull it" }}
{{- end }}

{{- with .Values.auth }}
{{- if and .enabled (not .secretName) }}
{{- fail "set auth.secretName to a Secret with the tokens read, write and admin; or set auth.enabled=false to let anyone read and write" }}
{{- end }}
{{- if and (not .enabled) (or .secretName .webConfig) }}
{{- fail "auth.secretName and auth.webConfig would protect nothing, since auth.enabled is false" }}
{{- end }}
{{- if hasKey (.webConfig | default dict) "tls_server_config" }}
{{- fail "auth.webConfig has tls_server_config: set tls.secretName instead, which the probes and the peers follow" }}
{{- end }}
{{- end }}

{{- with .Values.bucket }}
{{- if and .name (not .endpoint) }}
{{- fail "set bucket.endpoint beside bucket.name" }}
{{- end }}
{{- if and (not .name) (or .endpoint .region .prefix .secretName .cacheSize .config) }}
{{- fail "set bucket.name: without it, the other keys of bucket do nothing" }}
{{- end }}
{{- if pick (.config | default dict) "access_key" "secret_key" "session_token" }}
{{- fail "bucket.config goes into a ConfigMap: put the keys into a Secret, and set bucket.secretName" }}
{{- end }}
{{- end }}

{{- /* To Kubernetes, an empty list would mean everyone. */}}
{{- if and (eq .Values.topology "thanos") (not .Values.thanos.clients) }}
{{- fail "set thanos.clients to the pods that may read and write all data: the router and Query ask for no token" }}
{{- end }}

{{- /* With a bucket, the volume holds only a cache. */}}
{{- $limit := .Values.bucket.name | empty | ternary (list "retention.size" .Values.retention.size) (list "bucket.cacheSize" .Values.bucket.cacheSize) }}
{{- if and (last $limit) (ge (include "millrace.megabytes" (last $limit) | int64) (include "millrace.megabytes" .Values.storage.size | int64)) }}
{{- fail (printf "%s must be below storage.size, or the volume fills up first; GB counts as Gi" (first $limit)) }}
{{- end }}

{{- $owned := "^--(web\\.(listen-address|config\\.file|route-prefix)|storage\\.tsdb\\.(path|retention\\.(time|size))|config\\.file|objstore\\.(config-file|cache-size)|grpc\\.listen-address|peer\\.(group|bearer-token-file|tls\\.ca-file))(=|$)" }}
{{- range .Values.extraArgs }}
{{- if regexMatch $owned . }}
{{- fail (printf "extraArgs has %s, which the chart sets from its other values" .) }}
{{- end }}
{{- end }}
