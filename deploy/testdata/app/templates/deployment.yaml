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
      {{- with .Subcharts.nexcached }}
      annotations:
        {{- include "nexcached.sidecar.annotation" . | nindent 8 }}
      {{- end }}
    spec:
      {{- with .Subcharts.nexcached }}
      initContainers:
        {{- include "nexcached.sidecar" . | nindent 8 }}
      volumes:
        {{- include "nexcached.sidecar.volume" . | nindent 8 }}
      {{- end }}
      containers:
        - name: app
          image: busybox:1.37
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
