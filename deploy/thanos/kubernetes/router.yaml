# UNTESTED. Senders write to http://thanos-router:19291/api/v1/receive.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: thanos-router
spec:
  replicas: 2
  selector:
    matchLabels: {app: thanos-router}
  template:
    metadata:
      labels: {app: thanos-router}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 65534, runAsGroup: 65534}
      containers:
        - name: thanos
          image: thanos
          args:
            - receive
            - --remote-write.address=:19291
            - --http-address=:10902
            - --grpc-address=127.0.0.1:10901
            - --receive.capnproto-address=127.0.0.1:19391
            - --tsdb.path=/unused
            - --label=router="1"
            - --receive.replication-factor=3
            - --receive.hashrings-algorithm=ketama
            - |
              --receive.hashrings=[{"endpoints": [
                {"address": "millrace-0.millrace:10901"},
                {"address": "millrace-1.millrace:10901"},
                {"address": "millrace-2.millrace:10901"}]}]
          ports:
            - {name: http, containerPort: 10902}
            - {name: write, containerPort: 19291}
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: unused, mountPath: /unused}
      volumes:
        - {name: unused, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: thanos-router
spec:
  selector: {app: thanos-router}
  ports:
    - {name: write, port: 19291}
