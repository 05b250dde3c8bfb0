apiVersion: v1
kind: Service
metadata:
  name: nexcached
spec:
  selector: {app.kubernetes.io/name: nexcached}
  ports:
    - {name: http, port: 7070, targetPort: http}
