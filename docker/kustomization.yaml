# kubectl apply -k docker. docs/guides/deploy.md says what to fill in.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: trunkline

resources:
  - kubernetes/redis.yaml
  - kubernetes/stores.yaml
  - kubernetes/postgres.yaml
  - kubernetes/seaweedfs.yaml
  - kubernetes/worker.yaml
  - kubernetes/gateway.yaml
  - kubernetes/kamailio.yaml

images:
  - {name: trunkline-gateway, newName: registry.example/trunkline-gateway, newTag: 0.1.0}
  - {name: trunkline-worker, newName: registry.example/trunkline-worker, newTag: 0.1.0}
  - {name: trunkline-kamailio, newName: registry.example/trunkline-kamailio, newTag: 0.1.0}

# A changed file gives its ConfigMap a new name, which replaces the pods that use it.
configMapGenerator:
  - name: gateway
    files: [gateway.toml]
  - name: kamailio
    files: [gateways.list, carriers.list]
  - name: seaweedfs
    files: [seaweedfs.sh]
