{{/* A map of settings as a .properties file. */}}
{{- define "rowferry.properties" -}}
{{- range $key, $value := . -}}
{{- if kindIs "slice" $value -}}
{{- $value = join "," $value -}}
{{- else if not (kindIs "string" $value) -}}
{{- /* Helm would print 10000000 as 1e+07. */ -}}
{{- $value = toJson $value -}}
{{- end -}}
{{ $key }}={{ $value | replace "\\" "\\\\" | replace "\n" "\\n" | replace "\r" "\\r" }}
{{ end -}}
{{- end -}}

{{/* What the workers and the commands have in common, as JSON. */}}
{{- define "rowferry.client" -}}
{{- $servers := required "set kafka.bootstrapServers to Kafka's brokers, as host:port" .Values.kafka.bootstrapServers -}}
{{- $own := dict
  "bootstrap.servers" $servers
  "config.providers" "directory"
  "config.providers.directory.class" "org.apache.kafka.common.config.provider.DirectoryConfigProvider"
  "config.providers.directory.param.allowed.paths" "/mnt/secrets" -}}
{{- mergeOverwrite $own .Values.kafka.config | toJson -}}
{{- end -}}

{{- define "rowferry.workerFile" -}}
{{- $api := .Values.api -}}
{{- $name := include "rowferry.name" . -}}
{{- $service := printf "%s.%s" $name .Release.Namespace -}}
{{- $host := include "rowferry.hasApiService" . | empty | ternary "127.0.0.1" .Values.listenAddress -}}
{{- range list "listeners" "monitoring.listeners" -}}
{{- if hasKey $.Values.config . -}}
{{- fail (printf "remove %s from config: the probes and Services depend on it. Use api and listenAddress." .) -}}
{{- end -}}
{{- end -}}

{{- $settings := include "rowferry.client" . | fromJson -}}
{{- $_ := mergeOverwrite $settings (dict
  "group.id" (printf "%s.%s" .Release.Namespace $name)
  "listeners" (printf "%s://%s:8083" (empty $api.tlsSecret | ternary "http" "https") $host)
  "monitoring.listeners" (printf "http://%s:8084" .Values.listenAddress)
  "connector.file.paths" "/mnt/secrets") -}}
{{- if $api.usersSecret -}}
{{- $_ = set $settings "rest.basic.auth.file" "/mnt/api/users/users.properties" -}}
{{- else if $api.allowUnauthenticated -}}
{{- $_ = set $settings "rest.allow.unauthenticated" true -}}
{{- $hosts := list $name $service (printf "%s.svc" $service) (printf "%s.svc.cluster.local" $service) -}}
{{- $_ = set $settings "rest.allowed.hosts" (concat $hosts $api.allowedHosts) -}}
{{- end -}}
{{- if $api.tlsSecret -}}
{{- $_ = mergeOverwrite $settings (dict
  "listeners.https.ssl.keystore.type" "PEM"
  "listeners.https.ssl.keystore.key" "${directory:/mnt/api/tls:tls.key}"
  "listeners.https.ssl.keystore.certificate.chain" "${directory:/mnt/api/tls:tls.crt}") -}}
{{- end -}}

{{- $providers := list "directory" -}}
{{- if .Values.rbac.secrets -}}
{{- $providers = append $providers "secrets" -}}
{{- $_ = set $settings "config.providers.secrets.class" "io.strimzi.kafka.KubernetesSecretConfigProvider" -}}
{{- end -}}
{{- if .Values.rbac.configMaps -}}
{{- $providers = append $providers "configmaps" -}}
{{- $_ = set $settings "config.providers.configmaps.class" "io.strimzi.kafka.KubernetesConfigMapConfigProvider" -}}
{{- end -}}
{{- $_ = mergeOverwrite $settings .Values.config -}}
{{- $given := get $settings "config.providers" | join "," | nospace | splitList "," -}}
{{- $_ = set $settings "config.providers" (concat $providers $given | compact | uniq) -}}
{{- include "rowferry.properties" $settings -}}
{{- end -}}

{{/* The data of the ConfigMap at /etc/rowferry. */}}
{{- define "rowferry.files" -}}
{{- $client := include "rowferry.client" . | fromJson -}}
{{- if .Values.api.tlsSecret -}}
{{- /* A command in a pod trusts the pod's own certificate, which need not name its address. */ -}}
{{- $_ := mergeOverwrite $client (dict
  "worker.ssl.truststore.type" "PEM"
  "worker.ssl.truststore.location" "/mnt/api/tls/tls.crt") -}}
{{- $_ = set $client "worker.ssl.endpoint.identification.algorithm" "" -}}
{{- end -}}
{{- $files := dict
  "worker.properties" (include "rowferry.workerFile" .)
  "client.properties" (include "rowferry.properties" $client) -}}
{{- range $name, $given := .Values.connectors -}}
{{- $spec := deepCopy $given -}}
{{- /* The spill file has no name, so the kubelet may not count it against the volume's limit. */ -}}
{{- if not (hasKey $spec.config "spill.max.bytes") -}}
{{- $_ := set $spec.config "spill.max.bytes" (mul $.Values.spill.gibibytes 1073741824 | toString) -}}
{{- end -}}
{{- $resource := dict "apiVersion" "kafka.strimzi.io/v1" "kind" "KafkaConnector" "metadata" (dict "name" $name) "spec" $spec -}}
{{- $_ := set $files (printf "%s.yaml" $name) (printf "%s\n" (toYaml $resource)) -}}
{{- end -}}
{{- toYaml $files -}}
{{- end -}}
