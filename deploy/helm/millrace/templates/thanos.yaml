{{- /* The flags are those of deploy/thanos/cluster, which gives the reasons for them. */ -}}
{{- define "millrace.thanosEndpoints" -}}
{{- $endpoints := list }}
{{- range include "millrace.hosts" . | splitList " " }}
{{- $endpoints = append $endpoints (dict "address" (print . ":10901")) }}
{{- end }}
{{- dict "endpoints" $endpoints | toJson }}
{{- end -}}

{{- define "millrace.routerArguments" -}}
- receive
- --remote-write.address=:19291
- --receive.capnproto-address=127.0.0.1:19391
- --tsdb.path=/scratch
- --label=router="1"
- --receive.replication-factor=3
- --receive.hashrings-algorithm=ketama
- {{ printf "--receive.hashrings=[%s]" (include "millrace.thanosEndpoints" .) | toJson }}
{{- end -}}

{{- define "millrace.queryArguments" -}}
- query
- --query.replica-label=millrace_node
- --deduplication.func=chain
- --no-query.partial-response
- "--selector.relabel-config=[{action: keep, source_labels: [millrace_node], regex: .+}]"
- {{ print "--endpoint.sd-config=" (include "millrace.thanosEndpoints" .) | toJson }}
{{- end -}}

{{- if eq .Values.topology "thanos" }}
{{- range $part, $port := dict "router" 19291 "query" 10902 }}
{{- $name := print (include "millrace.name" $) "-" $part }}
{{- $self := list $ $part }}
{{- $settings := get $.Values.thanos $part }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "millrace.labels" $self | nindent 4 }}
spec:
  replicas: {{ $settings.replicas }}
  selector:
    matchLabels: {{- include "millrace.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "millrace.labels" $self | nindent 8 }}
    spec:
      {{- include "millrace.podSettings" $ | nindent 6 }}
      {{- range $key, $value := pick $settings "nodeSelector" "tolerations" }}
      {{- with $value }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "millrace.selector" $self | nindent 14 }}
      containers:
        - name: thanos
          image: {{ quote $.Values.thanos.image }}
          args:
            {{- include (printf "millrace.%sArguments" $part) $ | nindent 12 }}
            - --http-address=:10902
            - --grpc-address=127.0.0.1:10901
            {{- range $settings.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 10902}
            {{- if eq $part "router" }}
            - {name: write, containerPort: {{ $port }}}
            {{- end }}
          resources: {{- toYaml $settings.resources | nindent 12 }}
          {{- include "millrace.containerSettings" "http" | nindent 10 }}
          {{- include "millrace.lingering" $ | nindent 10 }}
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
      volumes:
        - {name: scratch, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "millrace.labels" $self | nindent 4 }}
spec:
  selector: {{- include "millrace.selector" $self | nindent 4 }}
  ports:
    - {name: http, port: {{ $port }}}
---
{{ include "millrace.disruptionBudget" $self }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "millrace.labels" $self | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "millrace.selector" $self | nindent 6 }}
  ingress:
    - from: {{- toYaml $.Values.thanos.clients | nindent 8 }}
{{- end }}
---
# gRPC asks for no token, so only Thanos may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "millrace.name" . }}
  labels: {{- include "millrace.labels" (list . "node") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "millrace.selector" (list . "node") | nindent 6 }}
  ingress:
    - ports: [{port: 10901}]
      from:
        {{- range list "router" "query" }}
        - podSelector:
            matchLabels: {{- include "millrace.selector" (list $ .) | nindent 14 }}
        {{- end }}
    - ports: [{port: 9201}]
      {{- if not .Values.auth.enabled }}
      from:
        {{- toYaml .Values.thanos.clients | nindent 8 }}
        - podSelector:
            matchLabels: {{- include "millrace.selector" (list . "node") | nindent 14 }}
      {{- end }}
{{- end }}
