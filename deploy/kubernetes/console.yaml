# It speaks plain HTTP: send your ingress, with TLS, to the Service `ripresa-console`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ripresa-console
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: ripresa, app.kubernetes.io/component: console}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ripresa, app.kubernetes.io/component: console}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: console
          image: ripresa
          args: [console]
          env:
            - {name: RIPRESA_ADDRESS, value: "ripresa-engines:7477"}
            - {name: RIPRESA_TLS_CA, value: /tls/ca.crt}
            - {name: RIPRESA_CONSOLE_ADDRESS, value: "0.0.0.0:7478"}
            - name: RIPRESA_CONSOLE_URL
              valueFrom:
                configMapKeyRef: {name: ripresa, key: RIPRESA_CONSOLE_URL}
            - name: RIPRESA_CONSOLE_KEY
              valueFrom:
                secretKeyRef: {name: ripresa-console, key: console-key}
          ports:
            - {name: http, containerPort: 7478}
          # Neither asks the engine. While that is away, it is the console that says so.
          readinessProbe:
            httpGet: {path: /static/icon.svg, port: http}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /static/icon.svg, port: http}
            initialDelaySeconds: 30
            periodSeconds: 20
            timeoutSeconds: 8
          lifecycle:
            # Time for the Service to drop the pod before it closes its port.
            preStop:
              exec:
                command: [sleep, "5"]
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
---
apiVersion: v1
kind: Service
metadata:
  name: ripresa-console
spec:
  selector: {app.kubernetes.io/name: ripresa, app.kubernetes.io/component: console}
  ports:
    - {name: http, port: 7478, targetPort: http}
