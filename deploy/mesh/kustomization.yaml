# Lets the callers that the NetworkPolicies of deploy/standalone and deploy/fleet admit come through a mesh too.
# Istio's ambient mode brings them to port 15008, and Linkerd, for an opaque port such as Valkey's, to 4143.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: NetworkPolicy, name: nexcached|valkey}
    patch: |
      - {op: add, path: /spec/ingress/0/ports/-, value: {port: 15008}}
      - {op: add, path: /spec/ingress/0/ports/-, value: {port: 4143}}
      # Istio gives the kubelet's probes these addresses, which no policy exempts.
      - op: add
        path: /spec/ingress/-
        value:
          from:
            - ipBlock: {cidr: 169.254.7.127/32}
            - ipBlock: {cidr: "fd16:9254:7127:1337:ffff:ffff:ffff:ffff/128"}
  # The rule for monitoring.
  - target: {kind: NetworkPolicy, name: nexcached}
    patch: |
      - {op: add, path: /spec/ingress/1/ports/-, value: {port: 15008}}
      - {op: add, path: /spec/ingress/1/ports/-, value: {port: 4143}}
