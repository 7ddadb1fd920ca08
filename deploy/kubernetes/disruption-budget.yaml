apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: assent
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: assent}
  maxUnavailable: 1
  # No replica is ready while the database is away, and that must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
