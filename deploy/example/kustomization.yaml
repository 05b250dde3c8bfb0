# An app with the sidecar, and the app as its loader.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [app.yaml]
components: [../sidecar]
configMapGenerator:
  - name: nexcached
    literals:
      - NEXCACHED_LOADER_URL=http://127.0.0.1:8080/cgi-bin/load/{key}
  - name: example
    files: [load]
