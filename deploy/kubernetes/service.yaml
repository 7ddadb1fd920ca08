apiVersion: v1
kind: Service
metadata:
  name: assent
spec:
  selector: {app.kubernetes.io/name: assent}
  ports:
    - {name: http, port: 8470, targetPort: http}
