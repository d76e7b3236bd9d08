# Headless, as each worker has the metrics of its own connectors alone.
apiVersion: v1
kind: Service
metadata:
  {{- include "rowferry.metadata" (list . "-monitoring" (dict "app.kubernetes.io/component" "monitoring")) | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "rowferry.selector" . | nindent 4 }}
  ports:
    - {name: monitoring, port: 8084, targetPort: monitoring, appProtocol: http}
{{- if include "rowferry.hasApiService" . }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "rowferry.metadata" (list . "" dict) | nindent 2 }}
spec:
  selector:
    {{- include "rowferry.selector" . | nindent 4 }}
  ports:
    - {name: api, port: 8083, targetPort: api, appProtocol: {{ empty .Values.api.tlsSecret | ternary "http" "https" }}}
{{- end }}
