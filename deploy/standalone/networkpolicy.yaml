apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nexcached
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: nexcached}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {nexcached/client: "true"}
      ports:
        - port: http
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - port: nexcached-admin
