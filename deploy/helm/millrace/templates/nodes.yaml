{{- $name := include "millrace.name" . }}
{{- $node := list . "node" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  labels: {{- include "millrace.labels" $node | nindent 4 }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "millrace.labels" $node | nindent 4 }}
spec:
  serviceName: {{ $name }}-nodes
  replicas: {{ include "millrace.nodeCount" . }}
  # A node that is down must not keep the others from starting. An update still takes one at a time.
  podManagementPolicy: Parallel
  {{- if ne .Values.topology "single" }}
  # Time for senders and readers to find a node again, before the next one stops. The router may
  # take two minutes.
  minReadySeconds: {{ eq .Values.topology "thanos" | ternary 120 30 }}
  {{- end }}
  selector:
    matchLabels: {{- include "millrace.selector" $node | nindent 6 }}
  template:
    metadata:
      labels: {{- include "millrace.labels" $node | nindent 8 }}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "millrace.podSettings" . | nindent 6 }}
      serviceAccountName: {{ $name }}
      # Longer than --web.shutdown-timeout.
      terminationGracePeriodSeconds: 60
      {{- range $key, $value := pick .Values "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with $value }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- $affinity := .Values.affinity | default dict | deepCopy }}
      {{- if and (ne .Values.topology "single") (not (hasKey $affinity "podAntiAffinity")) }}
      {{- $apart := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" (include "millrace.selector" $node | fromYaml)) }}
      {{- $_ := set $affinity "podAntiAffinity" (dict "requiredDuringSchedulingIgnoredDuringExecution" (list $apart)) }}
      {{- end }}
      {{- with $affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: millrace
          image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: {{- include "millrace.arguments" . | nindent 12 }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.bucket.secretName }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          ports:
            - {name: http, containerPort: 9201}
            {{- if eq .Values.topology "thanos" }}
            - {name: grpc, containerPort: 10901}
            {{- end }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          {{- include "millrace.containerSettings" (include "millrace.scheme" .) | nindent 10 }}
          {{- if ne .Values.topology "single" }}
          {{- include "millrace.lingering" . | nindent 10 }}
          {{- end }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/millrace}
            - {name: config, mountPath: /etc/millrace/config, readOnly: true}
            {{- if .Values.auth.enabled }}
            - {name: tokens, mountPath: /etc/millrace/tokens, readOnly: true}
            {{- end }}
            {{- if .Values.tls.secretName }}
            - {name: tls, mountPath: /etc/millrace/tls, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        {{- with .Values.auth.secretName }}
        - name: tokens
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with .Values.tls.secretName }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.storage.size }}}
{{- if ne .Values.topology "single" }}
---
{{ include "millrace.disruptionBudget" $node }}
{{- end }}
