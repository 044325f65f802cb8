apiVersion: apps/v1
kind: Deployment
metadata:
  name: ripresa-engine
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  # gRPC looks a name up at most every 30 seconds. A slower roll leaves the workers an engine.
  minReadySeconds: 35
  selector:
    matchLabels: {app.kubernetes.io/name: ripresa, app.kubernetes.io/component: engine}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ripresa, app.kubernetes.io/component: engine}
    spec:
      # 5 seconds of preStop, 25 of draining, and some to spare.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      # Or the Services' names would become variables with the settings' prefix.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: ripresa, app.kubernetes.io/component: engine}
      containers:
        - name: engine
          image: ripresa
          args: [engine]
          # The console's URL, and any other setting that is no secret.
          envFrom:
            - configMapRef: {name: ripresa, optional: true}
          env:
            - {name: RIPRESA_ADDRESS, value: "0.0.0.0:7477"}
            - {name: RIPRESA_METRICS_ADDRESS, value: "0.0.0.0:9477"}
            - {name: RIPRESA_TLS_CERT, value: /tls/tls.crt}
            - {name: RIPRESA_TLS_KEY, value: /tls/tls.key}
            # For the probes.
            - {name: RIPRESA_TLS_CA, value: /tls/ca.crt}
            - name: RIPRESA_MEMORY_LIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory}
            - name: RIPRESA_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: ripresa, key: database-url}
            - name: RIPRESA_SECRET_KEYS
              valueFrom:
                secretKeyRef: {name: ripresa, key: secret-keys}
            - name: RIPRESA_SMTP_URL
              valueFrom:
                secretKeyRef: {name: ripresa, key: smtp-url, optional: true}
            - name: RIPRESA_OIDC_CLIENT_SECRET
              valueFrom:
                secretKeyRef: {name: ripresa, key: oidc-client-secret, optional: true}
          ports:
            - {name: grpc, containerPort: 7477}
            - {name: metrics, containerPort: 9477}
          # The port opens once the schema is migrated, which may take five minutes here.
          startupProbe:
            exec:
              command: [python, /opt/ripresa/probe.py, alive, --name, ripresa-engines]
            periodSeconds: 3
            timeoutSeconds: 8
            failureThreshold: 100
          # Passes while the database is away, as a restart would not bring it back.
          livenessProbe:
            exec:
              command: [python, /opt/ripresa/probe.py, alive, --name, ripresa-engines]
            periodSeconds: 20
            timeoutSeconds: 8
          readinessProbe:
            exec:
              command: [python, /opt/ripresa/probe.py, ready, --name, ripresa-engines]
            periodSeconds: 10
            timeoutSeconds: 8
          lifecycle:
            # Time for the Services to drop the pod before it refuses new runs.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          # 288 is the mode 0440.
          secret: {secretName: ripresa-tls, defaultMode: 288}
---
# For callers.
apiVersion: v1
kind: Service
metadata:
  name: ripresa
spec:
  selector: {app.kubernetes.io/name: ripresa, app.kubernetes.io/component: engine}
  ports:
    - {name: grpc, port: 7477, targetPort: grpc}
---
# For the workers, the consoles and Prometheus: its name gives every engine that is ready.
apiVersion: v1
kind: Service
metadata:
  name: ripresa-engines
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: ripresa, app.kubernetes.io/component: engine}
  ports:
    - {name: grpc, port: 7477, targetPort: grpc}
    - {name: metrics, port: 9477, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ripresa-engine
spec:
  maxUnavailable: 1
  # While the database is away no engine is ready. That must not block the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: ripresa, app.kubernetes.io/component: engine}
