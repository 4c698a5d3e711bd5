{{/* A node's arguments. All pods get the same, and Kubernetes fills in $(POD_NAME). */}}
{{- define "millrace.arguments" -}}
{{- $name := include "millrace.name" . -}}
- serve
- --web.listen-address=:9201
{{- /* The probes and the peers ask there, whatever path --web.external-url has. */}}
- --web.route-prefix=/
- --storage.tsdb.path={{ print "/var/lib/millrace/" .Values.storage.directory | clean }}
- --config.file=/etc/millrace/config/millrace.yml
{{- if not (join " " .Values.extraArgs | contains "--log.format") }}
- --log.format=json
{{- end }}
{{- if or .Values.auth.enabled .Values.tls.secretName }}
- --web.config.file=/etc/millrace/config/web.yml
{{- end }}
{{- if not .Values.auth.enabled }}
{{- /* Without credentials, a read must name its server. Names under .svc need no flag. */}}
- --web.allowed-host={{ $name }}.{{ .Release.Namespace }}
- --web.allowed-host=*.{{ $name }}-nodes
- --web.allowed-host=*.{{ $name }}-nodes.{{ .Release.Namespace }}
{{- end }}
{{- with .Values.retention.time }}
- --storage.tsdb.retention.time={{ . }}
{{- end }}
{{- with .Values.retention.size }}
- --storage.tsdb.retention.size={{ . }}
{{- end }}

{{- if .Values.bucket.name }}
- --objstore.config-file=/etc/millrace/config/bucket-$(POD_NAME).yml
{{- end }}
{{- with .Values.bucket.cacheSize }}
- --objstore.cache-size={{ . }}
{{- end }}

{{- if ne .Values.topology "single" }}
{{- /* A pod's address can pass to a node of another release. */}}
- --peer.group={{ $name }}.{{ .Release.Namespace }}
{{- range include "millrace.hosts" . | splitList " " }}
- --peer.url={{ include "millrace.scheme" $ }}://{{ . }}:9201
{{- end }}
{{- if .Values.auth.enabled }}
- --peer.bearer-token-file=/etc/millrace/tokens/read
{{- end }}
{{- if .Values.tls.secretName }}
- --peer.tls.ca-file=/etc/millrace/tls/ca.crt
{{- end }}
{{- end }}

{{- if eq .Values.topology "thanos" }}
- --grpc.listen-address=:10901
{{- /* A NetworkPolicy guards that port. */}}
- --grpc.allow-unauthenticated
- --label=millrace_node=$(POD_NAME)
{{- end }}

{{- range .Values.extraArgs }}
- {{ toJson . }}
{{- end }}
{{- end -}}
