# The shape of ../cluster, for `kubectl apply -k`. UNTESTED: it has never run on Kubernetes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [millrace.yaml, router.yaml, query.yaml]
# Set `newName` to where your cluster pulls each image from.
images:
  - name: millrace
    newName: millrace
    newTag: 0.1.0
  - name: thanos
    newName: thanosio/thanos
    newTag: v0.41.0
