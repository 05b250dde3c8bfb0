apiVersion: apps/v1
kind: Deployment
metadata:
  name: example
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: example}
  template:
    metadata:
      labels: {app.kubernetes.io/name: example}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 5 # as process 1, httpd ignores SIGTERM
      containers:
        - name: app
          image: busybox:1.37
          command: [busybox, httpd, -f, -p, "127.0.0.1:8080", -h, /www]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 32Mi}
          volumeMounts:
            - {name: scripts, mountPath: /www/cgi-bin}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: scripts
          configMap: {name: example, defaultMode: 0555}
