# Adds nexcached to each Deployment of the kustomization that lists this folder under components,
# but for those labelled nexcached/sidecar: "false".
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: sidecar.yaml
    target:
      kind: Deployment
      labelSelector: nexcached/sidecar!=false
