{{/* Short enough for the suffix "-monitoring". */}}
{{- define "rowferry.name" -}}
{{- $name := ternary .Release.Name (printf "%s-rowferry" .Release.Name) (contains "rowferry" .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "rowferry.selector" -}}
app.kubernetes.io/name: rowferry
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes a list: the context, a suffix for the name, and further labels. */}}
{{- define "rowferry.metadata" -}}
{{- $root := first . -}}
name: {{ include "rowferry.name" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "rowferry.selector" $root | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
  {{- with index . 2 }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{- define "rowferry.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "rowferry.name" .) -}}
{{- end -}}

{{/* These two are empty for false. */}}
{{- define "rowferry.hasApiService" -}}
{{- if or .Values.api.usersSecret .Values.api.allowUnauthenticated }}true{{ end -}}
{{- end -}}

{{- define "rowferry.readsKubernetes" -}}
{{- if or .Values.rbac.secrets .Values.rbac.configMaps }}true{{ end -}}
{{- end -}}
