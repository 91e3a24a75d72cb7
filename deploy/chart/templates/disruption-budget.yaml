{{- if .Values.podDisruptionBudget.enabled }}
{{- range $shard := include "tfbridge.shards" . | fromJsonArray }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "tfbridge.metadata" (list $ $shard.name) | nindent 2 }}
spec:
  maxUnavailable: {{ $.Values.podDisruptionBudget.maxUnavailable }}
  # Else a pod that cannot start would block the drain of its node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tfbridge.shardLabels" (list $ $shard) | nindent 6 }}
{{- end }}
{{- end }}
