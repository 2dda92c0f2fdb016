{{- define "cameo.name" -}}
{{ .Release.Name | trunc 54 | trimSuffix "-" }}
{{- end }}

{{- define "cameo.labels" -}}
app.kubernetes.io/name: cameo
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "cameo.securityContext" -}}
readOnlyRootFilesystem: true
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
{{- end }}

{{/*
Takes the values and a path. The kubelet has no certificate, so under mutual TLS it can only connect. That is enough to
tell that the models have loaded, because the port opens only then.
*/}}
{{- define "cameo.probe" -}}
{{- $tls := (first .).tls -}}
{{- if and $tls.secretName $tls.mutual -}}
tcpSocket: {port: http}
{{- else -}}
httpGet: {port: http, path: {{ last . }}, scheme: {{ if $tls.secretName }}HTTPS{{ else }}HTTP{{ end }}}
{{- end }}
{{- end }}

{{/* What the two containers that run rclone share. */}}
{{- define "cameo.rclone" -}}
image: {{ .image | quote }}
env:
  - {name: SOURCE, value: {{ .source | quote }}}
{{- with .secretName }}
envFrom:
  - secretRef: {name: {{ . | quote }}}
{{- end }}
resources:
  requests: {cpu: 50m, memory: 64Mi}
volumeMounts:
  - {name: models, mountPath: /models}
securityContext:
  {{- include "cameo.securityContext" . | nindent 2 }}
{{- end }}
