# One Millrace node. Untested: no cluster has run these manifests.
# Build the image from the Dockerfile, push it, and name it below.
apiVersion: v1
kind: ConfigMap
metadata:
  name: millrace
  labels: {app.kubernetes.io/name: millrace}
data:
  millrace.yml: |
    # Retention by selector, series limits and drop selectors. After a change:
    #   kubectl exec millrace-0 -- sh -c 'kill -HUP 1'
---
apiVersion: v1
kind: Service
metadata:
  name: millrace
  labels: {app.kubernetes.io/name: millrace}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: millrace}
  ports:
    - {name: http, port: 9201, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: millrace
  labels: {app.kubernetes.io/name: millrace}
spec:
  serviceName: millrace
  # Each node is a store of its own. For a second, see docs/scaling.md.
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: millrace}
  template:
    metadata:
      labels: {app.kubernetes.io/name: millrace}
    spec:
      # Longer than --web.shutdown-timeout.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        fsGroup: 65534
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: millrace
          image: millrace:0.1.0
          args:
            - serve
            - --web.listen-address=:9201
            - --storage.tsdb.path=/var/lib/millrace/data
            - --config.file=/etc/millrace/millrace.yml
            - --log.format=json
          ports:
            - {name: http, containerPort: 9201}
          # The memory budget follows this limit.
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          # Healthy from the moment that it listens, so a long replay is not cut short.
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/millrace}
            - {name: config, mountPath: /etc/millrace, readOnly: true}
      volumes:
        - name: config
          configMap: {name: millrace}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
