# What the gateway's and the workers' pods share. Kustomize merges it into both, whatever their kind and name.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: streamattn
          envFrom:
            - secretRef: { name: streamattn }
          env:
            - name: NATS_PASSWORD
              valueFrom:
                secretKeyRef: { name: nats, key: password }
            - name: STREAMATTN_NATS
              value: "nats://streamattn:$(NATS_PASSWORD)@nats-0.nats:4222,\
                nats://streamattn:$(NATS_PASSWORD)@nats-1.nats:4222,\
                nats://streamattn:$(NATS_PASSWORD)@nats-2.nats:4222"
            - { name: STREAMATTN_CONFIG, value: /etc/streamattn/streamattn.toml }
          ports:
            - { name: http, containerPort: 9474 }
          # /healthz fails only if the process is stuck. A lost broker or NATS fails /readyz, and restarts nothing.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
            periodSeconds: 30
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/streamattn, readOnly: true }
            - { name: kernels, mountPath: /var/cache/streamattn }
      volumes:
        - name: config
          configMap: { name: streamattn }
        - name: kernels
          emptyDir: {}
