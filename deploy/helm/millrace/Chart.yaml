apiVersion: v2
name: millrace
description: A long-term store for Prometheus, as one node, a pair, or three nodes behind Thanos
type: application
# For a StatefulSet's minReadySeconds.
kubeVersion: ">=1.25.0-0"
version: 0.1.0
appVersion: 0.1.0
