{{- if and (eq .Values.mode "standalone") .Values.standalone.networkPolicy.enabled }}
{{- /* With mesh, the same policy as deploy/mesh gives, whose comments explain it. */}}
{{- $mesh := .Values.standalone.networkPolicy.mesh }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "nexcached.name" . }}
  labels: {{- include "nexcached.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "nexcached.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {nexcached/client: "true"}
      ports:
        - port: http
        {{- if $mesh }}
        - port: 15008
        - port: 4143
        {{- end }}
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ .Values.standalone.networkPolicy.monitoringNamespace | quote }}}
      ports:
        - port: nexcached-admin
        {{- if $mesh }}
        - port: 15008
        - port: 4143
        {{- end }}
    {{- if $mesh }}
    - from:
        - ipBlock: {cidr: 169.254.7.127/32}
        - ipBlock: {cidr: "fd16:9254:7127:1337:ffff:ffff:ffff:ffff/128"}
    {{- end }}
{{- end }}
