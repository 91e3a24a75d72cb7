{{- range $shard := include "tfbridge.shards" . | fromJsonArray }}
{{- with $ }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tfbridge.metadata" (list . $shard.name) | nindent 2 }}
spec:
  replicas: {{ $shard.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "tfbridge.shardLabels" (list . $shard) | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tfbridge.shardLabels" (list . $shard) | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "tfbridge.account" . | quote }}
      # The token is mounted by hand, so that providers cannot read it.
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- range $key := list "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      initContainers:
        {{- $fillers := list }}
        {{- range $index, $image := .Values.plugins.images }}
        {{- $filler := dict "name" (printf "providers-%d" $index) "image" $image "imagePullPolicy" $.Values.image.pullPolicy }}
        {{- $filler = merge $filler (dict "resources" $.Values.sidecar.resources "terminationMessagePolicy" "FallbackToLogsOnError") }}
        {{- $fillers = append $fillers $filler }}
        {{- end }}
        {{- if and $fillers .Values.plugins.volume.image }}{{ fail "plugins.images cannot be copied into an image volume" }}{{ end }}
        {{- range concat $fillers .Values.plugins.initContainers }}
        {{- $filler := mergeOverwrite (dict "securityContext" (include "tfbridge.securityContext" $ | fromYaml)) (deepCopy .) }}
        {{- $_ := set $filler "volumeMounts" (append (.volumeMounts | default list) (dict "name" "plugins" "mountPath" "/plugins")) }}
        - {{ toYaml $filler | indent 10 | trim }}
        {{- end }}
        - {{ include "tfbridge.sidecar" . | indent 10 | trim }}
      containers:
        - {{ include "tfbridge.controller" (list . $shard) | indent 10 | trim }}
      volumes:
        - {name: socket, emptyDir: {}}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: plugins
          {{- .Values.plugins.volume | default (dict "emptyDir" dict) | toYaml | nindent 10 }}
        - name: kubernetes-token
          projected:
            sources:
              # Renewed at 80% of its life, so what is left of it outlasts the grace period.
              - serviceAccountToken: {path: token, expirationSeconds: {{ mul 5 (int .Values.terminationGracePeriodSeconds) | max 3600 }}}
              - configMap:
                  name: kube-root-ca.crt
                  items: [{key: ca.crt, path: ca.crt}]
              - downwardAPI:
                  items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
        {{- if or .Values.encryption.keys .Values.encryption.secretName }}
        - name: state-keys
          secret:
            secretName: {{ required "encryption.keys needs encryption.secretName" .Values.encryption.secretName | quote }}
            items:
              {{- range .Values.encryption.keys }}
              - {key: {{ quote . }}, path: {{ quote . }}}
              {{- else }}
              {{- fail "encryption.secretName needs encryption.keys" }}
              {{- end }}
        {{- end }}
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}
{{- end }}
