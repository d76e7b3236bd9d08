apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "rowferry.metadata" (list . "" dict) | nindent 2 }}
data:
  {{- include "rowferry.files" . | nindent 2 }}
