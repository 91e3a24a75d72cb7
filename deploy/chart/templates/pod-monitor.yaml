{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "tfbridge.metadata" (list .) | nindent 2 }}
    {{- with .Values.podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "tfbridge.labels" . | nindent 6 }}
  podMetricsEndpoints:
    {{- range list "controller" "sidecar" }}
    - port: {{ . }}
      {{- with $.Values.podMonitor.interval }}
      interval: {{ quote . }}
      {{- end }}
    {{- end }}
{{- end }}
