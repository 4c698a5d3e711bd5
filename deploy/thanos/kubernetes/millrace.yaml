# UNTESTED. Three storage nodes, each on a machine and a volume of its own.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: millrace
spec:
  serviceName: millrace
  replicas: 3
  podManagementPolicy: Parallel
  # A restart leaves a gap in that node. Delete one pod at a time, and let it catch up.
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels: {app: millrace}
  template:
    metadata:
      labels: {app: millrace}
    spec:
      # Longer than --web.shutdown-timeout.
      terminationGracePeriodSeconds: 60
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: millrace}
      securityContext: {runAsNonRoot: true, runAsUser: 65534, runAsGroup: 65534, fsGroup: 65534}
      containers:
        - name: millrace
          image: millrace
          args:
            - serve
            - --storage.tsdb.path=/var/lib/millrace
            - --web.listen-address=:9201
            - --grpc.listen-address=:10901
            - --label=millrace_node=$(POD_NAME)
            # A pod with a new volume answers no reads until POST /-/whole, at the first start too.
            - --refilling-if-new
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: http, containerPort: 9201}
            - {name: grpc, containerPort: 10901}
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/millrace}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: millrace
spec:
  clusterIP: None
  # A refilling node is not ready, and must get writes all the same.
  publishNotReadyAddresses: true
  selector: {app: millrace}
  ports:
    - {name: http, port: 9201}
    - {name: grpc, port: 10901}
---
# A write needs two of the three.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: millrace
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: millrace}
---
# The nodes ask for no credentials, so only the cluster's own parts may reach them. Add the
# Prometheus that is to scrape them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: millrace
spec:
  podSelector:
    matchLabels: {app: millrace}
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: app, operator: In, values: [millrace, thanos-router, thanos-query]}
