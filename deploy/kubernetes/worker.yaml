# A worker has no port, and so no probes. One that hangs shows as RipresaQueueIsBehind.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ripresa-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: ripresa, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ripresa, app.kubernetes.io/component: worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: ripresa
          args: [worker]
          env:
            - {name: RIPRESA_ADDRESS, value: "ripresa-engines:7477"}
            - {name: RIPRESA_TLS_CA, value: /tls/ca.crt}
            - name: RIPRESA_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: ripresa, key: database-url}
            - name: RIPRESA_TOKEN
              valueFrom:
                secretKeyRef: {name: ripresa-worker, key: token}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          # Without the engine's key.
          secret:
            secretName: ripresa-tls
            items: [{key: ca.crt, path: ca.crt}]
