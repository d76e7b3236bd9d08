{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "rowferry.metadata" (list . "" $monitoring.serviceMonitor.labels) | nindent 2 }}
spec:
  # The alerts expect the job to be called rowferry.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "rowferry.selector" . | nindent 6 }}
      app.kubernetes.io/component: monitoring
  endpoints:
    - {port: monitoring, path: /metrics, interval: {{ $monitoring.serviceMonitor.interval | quote }}}
{{- end }}
{{- if $monitoring.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "rowferry.metadata" (list . "" $monitoring.alerts.labels) | nindent 2 }}
spec:
  {{- .Files.Get "monitoring/alerts.yml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "rowferry.metadata" (list . "-dashboard" $monitoring.dashboard.labels) | nindent 2 }}
data:
  rowferry.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
