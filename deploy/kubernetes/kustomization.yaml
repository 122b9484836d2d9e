apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: streamattn
resources: [../nats, gateway.yaml, workers.yaml, service.yaml]

images:
  - name: streamattn
    newName: registry.example.com/streamattn # where you pushed the image
    newTag: 0.1.0

configMapGenerator:
  - name: streamattn
    files: [streamattn.toml]

patches:
  - path: pod.yaml
    target: { labelSelector: app.kubernetes.io/name=streamattn, group: apps }

# N in each worker's K/N follows `replicas`.
replacements:
  - source: { kind: StatefulSet, name: worker, fieldPath: spec.replicas }
    targets:
      - select: { kind: StatefulSet, name: worker }
        fieldPaths: [spec.template.spec.containers.0.args.2]
        options: { delimiter: /, index: 1 }
