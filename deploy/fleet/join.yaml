apiVersion: apps/v1
kind: Deployment
metadata:
  name: example
spec:
  template:
    metadata:
      labels: {valkey/client: "true"}
    spec:
      initContainers:
        - name: nexcached
          env:
            - name: VALKEY_PASSWORD
              valueFrom:
                secretKeyRef: {name: valkey, key: password}
            - {name: NEXCACHED_VALKEY_URL, value: "redis://:$(VALKEY_PASSWORD)@valkey:6379"}
            - {name: NEXCACHED_VALKEY_NAMESPACE, value: example}
