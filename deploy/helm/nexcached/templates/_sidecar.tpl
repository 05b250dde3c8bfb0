{{/*
The sidecar, for the pods of a chart that depends on this one. Each template takes .Subcharts.nexcached.
They give the same pod as deploy/sidecar, whose comments explain it.
*/}}

{{/* An item of the pod's initContainers. */}}
{{- define "nexcached.sidecar" -}}
{{- if ne .Values.mode "sidecar" -}}
{{- fail "set nexcached.mode to sidecar, or a standalone cache is installed as well" -}}
{{- end -}}
{{- $memory := include "nexcached.memory" .Values.sidecar.memory -}}
{{- $mebibytes := div (include "nexcached.bytes" $memory) 1048576 -}}
{{- $dumps := not .Values.fleet.enabled -}}
- name: nexcached
  image: {{ .Values.image | quote }}
  restartPolicy: Always
  {{- with .Values.envFrom }}
  envFrom: {{- toYaml . | nindent 4 }}
  {{- end }}
  env:
    {{- include "nexcached.env" (list . $memory (dict "ADDR" "127.0.0.1:7070" "ADMIN_ADDR" ":7071" "DRAIN_TIMEOUT" "250ms")) | trim | nindent 4 }}
  ports:
    - {name: nexcached-admin, containerPort: 7071}
  startupProbe:
    exec: {command: [/usr/bin/nexcached, healthcheck]}
    periodSeconds: 1
    timeoutSeconds: 5
    failureThreshold: 120
  livenessProbe:
    httpGet: {path: /healthz, port: nexcached-admin}
    timeoutSeconds: 5
  resources:
    requests:
      cpu: {{ .Values.sidecar.cpu | quote }}
      memory: {{ $memory }}
      {{- if $dumps }}
      ephemeral-storage: {{ mul $mebibytes 4 }}Mi
      {{- end }}
    limits:
      memory: {{ $memory }}
      {{- if and $dumps .Values.sidecar.limitStorage }}
      ephemeral-storage: {{ mul $mebibytes 10 }}Mi
      {{- end }}
  volumeMounts:
    - {name: nexcached, mountPath: /data}
    {{- with .Values.volumeMounts }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* Items of the pod's volumes. */}}
{{- define "nexcached.sidecar.volume" -}}
- name: nexcached
  emptyDir: {}
{{- with .Values.volumes }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* One of the pod's annotations. */}}
{{- define "nexcached.sidecar.annotation" -}}
cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: nexcached
{{- end }}
