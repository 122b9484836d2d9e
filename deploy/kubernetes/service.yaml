# For Prometheus to find every gateway and worker, above all those that aren't ready.
apiVersion: v1
kind: Service
metadata:
  name: streamattn
  labels: { app.kubernetes.io/name: streamattn }
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: streamattn }
  ports:
    - { name: http, port: 9474 }
