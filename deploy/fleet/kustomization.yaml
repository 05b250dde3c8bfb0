# The example as three pods that are one cache, on a Valkey of their own. It needs a Secret:
#   kubectl create secret generic valkey --from-literal=password="$(openssl rand -hex 32)"
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../example, valkey.yaml]
replicas:
  - {name: example, count: 3}
patches:
  - path: join.yaml
