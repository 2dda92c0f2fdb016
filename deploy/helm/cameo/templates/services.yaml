{{- /* A Service balances connections, and gRPC keeps one open. The second lists the pods, so that clients can balance. */}}
{{- range $suffix := list "" "-headless" }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "cameo.name" $ }}{{ $suffix }}
  labels: {{- include "cameo.labels" $ | nindent 4 }}
spec:
  {{- if $suffix }}
  clusterIP: None
  {{- end }}
  selector: {{- include "cameo.labels" $ | nindent 4 }}
  ports:
    - {name: http, port: 8000, appProtocol: {{ if $.Values.tls.secretName }}https{{ else }}http{{ end }}}
    - {name: grpc, port: 8001, appProtocol: {{ if $.Values.tls.secretName }}https{{ else }}grpc{{ end }}}
{{- end }}
