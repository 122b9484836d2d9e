# pod.yaml adds the probes, settings and security context. Workers keep their state in NATS, and need no disk.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: worker
  labels: { app.kubernetes.io/name: streamattn }
spec:
  # Change it here, not with `kubectl scale` or an autoscaler, since each worker must be told the new number.
  replicas: 2
  serviceName: streamattn
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: streamattn, app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: streamattn, app.kubernetes.io/component: worker }
    spec:
      containers:
        - name: streamattn
          image: streamattn
          args: [worker, --partition, $(POD_INDEX)/N]
          env:
            - name: POD_INDEX
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']" }
          # One process uses one core. Raise the memory together with the setting memory_mb.
          resources:
            requests: { cpu: "1", memory: 1536Mi }
            limits: { memory: 1536Mi }
