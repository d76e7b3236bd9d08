{{- if not .Values.serviceAccount.name }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "rowferry.metadata" (list . "" dict) | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- if include "rowferry.readsKubernetes" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "rowferry.metadata" (list . "" dict) | nindent 2 }}
rules:
  {{- range $kind, $names := .Values.rbac }}
  {{- /* A rule without names would grant them all. */}}
  {{- if $names }}
  - apiGroups: [""]
    resources: [{{ lower $kind }}]
    resourceNames: {{ toJson $names }}
    verbs: [get]
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "rowferry.metadata" (list . "" dict) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "rowferry.name" . }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "rowferry.serviceAccount" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
