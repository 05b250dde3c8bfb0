# One nexcached for many clients. It needs a Secret:
#   kubectl create secret generic nexcached-token --from-literal=token="$(openssl rand -hex 32)"
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [statefulset.yaml, service.yaml, networkpolicy.yaml]
