{{- $spill := printf "%dGi" (int .Values.spill.gibibytes) -}}
{{- /* By the folder that each is mounted at. */ -}}
{{- $secrets := dict -}}
{{- range .Values.secrets }}{{ $_ := set $secrets (printf "/mnt/secrets/%s" .) . }}{{ end -}}
{{- range .Values.kafka.secrets }}{{ $_ := set $secrets (printf "/mnt/kafka/%s" .) . }}{{ end -}}
{{- with .Values.api.usersSecret }}{{ $_ := set $secrets "/mnt/api/users" . }}{{ end -}}
{{- with .Values.api.tlsSecret }}{{ $_ := set $secrets "/mnt/api/tls" . }}{{ end -}}
{{- $folders := keys $secrets | sortAlpha -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "rowferry.metadata" (list . "" dict) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # A worker that refuses its files never gets ready, so the old ones keep running.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "rowferry.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "rowferry.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # Workers read their files only when they start.
        checksum/files: {{ include "rowferry.files" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "rowferry.serviceAccount" . }}
      automountServiceAccountToken: {{ include "rowferry.readsKubernetes" . | empty | not }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" "topologySpreadConstraints" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "rowferry.selector" . | nindent 14 }}
      {{- end }}
      containers:
        - name: rowferry
          {{- $repository := required "set image.repository to where you have pushed the image" .Values.image.repository }}
          image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - worker
            - /etc/rowferry/worker.properties
            {{- range $name, $_ := .Values.connectors }}
            - /etc/rowferry/{{ $name }}.yaml
            {{- end }}
          env:
            - {name: TMPDIR, value: /var/spill}
            # For commands under `kubectl exec`.
            - {name: ROWFERRY_COMMAND_CONFIG, value: /etc/rowferry/client.properties}
            - {name: ROWFERRY_WORKER_CONFIG, value: /etc/rowferry/worker.properties}
            - name: ROWFERRY_WORKER
              value: {{ printf "%s://127.0.0.1:8083" (empty .Values.api.tlsSecret | ternary "http" "https") }}
            {{- if .Values.api.usersSecret }}
            - {name: ROWFERRY_USER_FILE, value: /mnt/api/users/users.properties}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: api, containerPort: 8083}
            - {name: monitoring, containerPort: 8084}
          readinessProbe:
            httpGet: {path: /health, port: monitoring}
            periodSeconds: 5
            timeoutSeconds: 3
          # Not /health, which fails while Kafka is away: a restart would not bring it back.
          livenessProbe:
            httpGet: {path: /live, port: monitoring}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          {{- $resources := deepCopy .Values.resources }}
          {{- if not .Values.spill.storageClassName }}
          {{- $resources = merge $resources (dict "requests" (dict "ephemeral-storage" $spill)) }}
          {{- end }}
          resources:
            {{- toYaml $resources | nindent 12 }}
          volumeMounts:
            - {name: files, mountPath: /etc/rowferry, readOnly: true}
            - {name: spill, mountPath: /var/spill}
            {{- range $number, $folder := $folders }}
            - {name: secret-{{ $number }}, mountPath: {{ $folder | quote }}, readOnly: true}
            {{- end }}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: files
          configMap: {name: {{ include "rowferry.name" . }}}
        - name: spill
          {{- if .Values.spill.storageClassName }}
          ephemeral:
            volumeClaimTemplate:
              spec:
                accessModes: [ReadWriteOnce]
                storageClassName: {{ .Values.spill.storageClassName | quote }}
                resources:
                  requests: {storage: {{ $spill }}}
          {{- else }}
          emptyDir: {sizeLimit: {{ $spill }}}
          {{- end }}
        {{- range $number, $folder := $folders }}
        - name: secret-{{ $number }}
          secret: {secretName: {{ get $secrets $folder | quote }}}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
