apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  selector:
    matchLabels: {app.kubernetes.io/instance: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app.kubernetes.io/instance: {{ .Release.Name }}}
      annotations:
        {{- with .Subcharts.nexcached }}{{ include "nexcached.sidecar.annotation" . | nindent 8 }}{{ end }}
    spec:
      initContainers:
        {{- with .Subcharts.nexcached }}{{ include "nexcached.sidecar" . | nindent 8 }}{{ end }}
      volumes:
        {{- with .Subcharts.nexcached }}{{ include "nexcached.sidecar.volume" . | nindent 8 }}{{ end }}
      containers:
        - name: app
          image: busybox:1.37
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
