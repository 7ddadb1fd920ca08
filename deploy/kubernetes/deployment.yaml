apiVersion: apps/v1
kind: Deployment
metadata:
  name: assent
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: assent}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: assent}
    spec:
      automountServiceAccountToken: false
      # The links would be variables that start with ASSENT_.
      enableServiceLinks: false
      # The pause before the stop, then the 20 seconds in which a replica answers what is in flight.
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: assent}
      containers:
        - name: assent
          image: assent
          ports:
            - {name: http, containerPort: 8470}
          envFrom:
            - configMapRef: {name: assent}
            - secretRef: {name: assent}
          volumeMounts:
            - {name: postgres-ca, mountPath: /etc/assent, readOnly: true}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # A replica listens once it has migrated the database, which gets ten minutes.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          # Not /readyz: a restart does not bring the database back.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Calls go on arriving until every node has heard that the pod is leaving.
            preStop:
              sleep: {seconds: 5}
      volumes:
        - name: postgres-ca
          configMap: {name: postgres-ca, optional: true}
