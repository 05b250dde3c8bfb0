{{/* A setting's value as text. A number goes through toJson, or a million would be written as 1e+06. */}}
{{- define "nexcached.text" -}}
{{- ternary . (toJson .) (kindIs "string" .) -}}
{{- end }}

{{/* The variables for the settings and the fleet. It takes a list: the chart's context, the container's memory, and default settings. */}}
{{- define "nexcached.env" -}}
{{- $chart := index . 0 -}}
{{- $settings := $chart.Values.settings | default dict -}}
{{- include "nexcached.checkSettings" $chart -}}
{{- include "nexcached.checkMaxMemory" (list $settings.MAX_MEMORY (index . 1)) -}}
{{- range $name, $value := mergeOverwrite (index . 2) $settings }}
- {name: NEXCACHED_{{ $name }}, value: {{ include "nexcached.text" $value | quote }}}
{{- end }}
{{- if $chart.Values.fleet.enabled }}
- name: NEXCACHED_VALKEY_URL
  valueFrom:
    secretKeyRef: {name: {{ $chart.Values.fleet.secret | quote }}, key: url}
- name: NEXCACHED_VALKEY_NAMESPACE
  value: {{ $chart.Values.fleet.namespace | default (printf "%s.%s" $chart.Release.Namespace $chart.Release.Name) | quote }}
{{- end }}
{{- end }}

{{/* Stops the install at a setting that settings.yaml does not have, or whose value has the wrong form. */}}
{{- define "nexcached.checkSettings" -}}
{{- $known := .Files.Get "settings.yaml" | fromYaml -}}
{{- $settings := .Values.settings | default dict -}}
{{- /* A pattern for the loaders' names. If envFrom may bring the list, any name will do. */ -}}
{{- $loaders := $settings.LOADERS | default "" | toString | nospace | upper | replace "-" "_" | regexQuoteMeta | replace "," "|" -}}
{{- if and .Values.envFrom (not $loaders) }}{{ $loaders = `\w+?` }}{{ end -}}
{{- $named := printf "^LOADER_(%s)_(%s)$" $loaders (keys $known.loader | join "|") -}}
{{- range $name, $value := $settings }}
  {{- $kind := get $known.general $name }}
  {{- if and (not $kind) (regexMatch $named $name) }}
    {{- $kind = get $known.loader (regexReplaceAll $named $name "${2}") }}
  {{- end }}
  {{- if hasPrefix "NEXCACHED_" $name }}
    {{- fail (printf "settings.%s: leave out NEXCACHED_" $name) }}
  {{- else if hasKey $known.refused $name }}
    {{- fail (printf "settings.%s: %s" $name (get $known.refused $name)) }}
  {{- else if not $kind }}
    {{- fail (printf "settings.%s: there is no such setting; nexcached --help lists them, and a loader's own need its name in LOADERS" $name) }}
  {{- end }}
  {{- $form := get $known.forms $kind }}
  {{- $text := include "nexcached.text" $value | trim }}
  {{- $fits := regexMatch (printf "^(%s)$" $form.is) $text }}
  {{- $excluded := and $form.not (regexMatch (printf "^(%s)$" $form.not) $text) }}
  {{- if and $text (or $excluded (not $fits)) }}
    {{- fail (printf "settings.%s: use %s" $name $form.use) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Stops the install unless MAX_MEMORY, if it is set, fits its container. It takes a list of those two sizes. */}}
{{- define "nexcached.checkMaxMemory" -}}
{{- with index . 0 }}
  {{- $bytes := include "nexcached.bytes" (include "nexcached.text" .) | int64 }}
  {{- $limit := index $ 1 }}
  {{- if or (lt $bytes (include "nexcached.bytes" "32Mi" | int64)) (gt $bytes (include "nexcached.bytes" $limit | int64)) }}
    {{- fail (printf "settings.MAX_MEMORY: it must be from 32MiB to the container's memory of %s; leave it out, and it is 85%% of that" $limit) }}
  {{- end }}
{{- end }}
{{- end }}
