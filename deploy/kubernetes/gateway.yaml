# pod.yaml adds the probes, settings and security context.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
  labels: { app.kubernetes.io/name: streamattn }
spec:
  # A gateway is its MQTT session, so two must never overlap. The broker queues messages in between.
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: streamattn, app.kubernetes.io/component: gateway }
  template:
    metadata:
      labels: { app.kubernetes.io/name: streamattn, app.kubernetes.io/component: gateway }
    spec:
      # Leave a lost node after 30 s, not the default 5 minutes. If the old pod lives on, NATS fences it.
      tolerations:
        - { key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30 }
        - { key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30 }
      containers:
        - name: streamattn
          image: streamattn
          args: [gateway]
          resources:
            requests: { cpu: "1", memory: 512Mi }
            limits: { memory: 512Mi }
