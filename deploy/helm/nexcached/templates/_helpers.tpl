{{/* The name of every object. A StatefulSet's may have 52 characters, since its pods get a label with a longer one. */}}
{{- define "nexcached.name" -}}
{{- $name := ternary .Release.Name (printf "%s-nexcached" .Release.Name) (contains "nexcached" .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" | quote -}}
{{- end }}

{{- define "nexcached.labels" -}}
app.kubernetes.io/name: nexcached
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* A size, such as 128Mi or 1.5GB, as a number of bytes. */}}
{{- define "nexcached.bytes" -}}
{{- $units := dict "" 1 "k" 1e3 "m" 1e6 "g" 1e9 "t" 1e12 "ki" 0x1p10 "mi" 0x1p20 "gi" 0x1p30 "ti" 0x1p40 -}}
{{- mulf (regexFind `[\d.]+` . | float64) (get $units (regexFind "[kmgt]i?" (lower .))) | int64 -}}
{{- end }}

{{/* The container's memory, which must leave nexcached its minimum of 32 MiB. */}}
{{- define "nexcached.memory" -}}
{{- if lt (include "nexcached.bytes" . | int64) (include "nexcached.bytes" "38Mi" | int64) -}}
{{- fail (printf "a memory of %s is too little: give it at least 38Mi" .) -}}
{{- end -}}
{{- . -}}
{{- end }}
