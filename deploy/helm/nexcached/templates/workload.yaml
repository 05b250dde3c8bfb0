{{- /* The same pod as deploy/standalone. A fleet keeps no dump, so it needs no volume and no StatefulSet. */ -}}
{{- if eq .Values.mode "standalone" }}
{{- $own := .Values.standalone }}
{{- $dumps := not .Values.fleet.enabled }}
{{- if and $dumps (gt (int $own.replicas) 1) }}
{{- fail "standalone.replicas above 1 needs fleet.enabled: otherwise each pod is a different cache behind the same name" }}
{{- end }}
{{- $settings := .Values.settings | default dict }}
{{- if not (or $own.tokenSecret $settings.TOKEN_FILE $settings.TOKENS_FILE) }}
{{- fail "standalone.tokenSecret may be empty only with settings.TOKEN_FILE or settings.TOKENS_FILE" }}
{{- end }}
{{- $mounts := concat (ternary (list (dict "name" "data" "mountPath" "/data")) list $dumps) (.Values.volumeMounts | default list) }}
apiVersion: apps/v1
kind: {{ ternary "StatefulSet" "Deployment" $dumps }}
metadata:
  name: {{ include "nexcached.name" . }}
  labels: {{- include "nexcached.labels" . | nindent 4 }}
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels: {{- include "nexcached.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "nexcached.labels" . | nindent 8 }}
      {{- with $own.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- with $own.pod }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nexcached
          image: {{ .Values.image | quote }}
          {{- with .Values.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          env:
            {{- include "nexcached.env" (list . $own.memory (dict "ADDR" ":7070" "ADMIN_ADDR" ":7071")) | trim | nindent 12 }}
            {{- if and $own.tokenSecret (not $settings.TOKEN_FILE) }}
            - name: NEXCACHED_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ $own.tokenSecret | quote }}, key: token}
            {{- end }}
          ports:
            - {name: http, containerPort: 7070}
            - {name: nexcached-admin, containerPort: 7071}
          readinessProbe:
            httpGet: {path: /readyz, port: nexcached-admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: nexcached-admin}
            timeoutSeconds: 5
          {{- /* The other pods take over, but clients come here until every node has heard that this one is going. */}}
          {{- if and .Values.fleet.enabled (semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version) }}
          lifecycle:
            preStop: {sleep: {seconds: 5}}
          {{- end }}
          resources:
            requests: {cpu: {{ $own.cpu | quote }}, memory: {{ include "nexcached.memory" $own.memory }}}
            limits: {memory: {{ $own.memory }}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- with $mounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with .Values.volumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
  {{- if $dumps }}
  serviceName: {{ include "nexcached.name" . }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $own.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ $own.storage }}}
  {{- end }}
{{- end }}
