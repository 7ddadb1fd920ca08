apiVersion: v1
kind: Namespace
metadata:
  name: assent
  labels:
    pod-security.kubernetes.io/enforce: restricted
