{{- define "tfbridge.sidecar" -}}
name: sidecar
# A native sidecar is told to stop only after the controller has stored the running changes and exited.
restartPolicy: Always
args:
  - serve
  - --listen=unix:///run/tfbridge/bridge.sock
  - --plugin-dir=/plugins
  - --plugin-dir=/usr/local/share/tfbridge/plugins
  - --cache-dir=/var/cache/tfbridge
  {{- range .Values.plugins.allowSources }}
  - {{ printf "--allow-source=%s" . | quote }}
  {{- end }}
  {{- range .Values.modules.allowSources }}
  - {{ printf "--allow-module=%s" . | quote }}
  {{- end }}
  {{- include "tfbridge.commonArgs" (list . .Values.sidecar) | nindent 2 }}
env:
  - {name: HOME, value: /tmp}
  {{- with .Values.sidecar.env }}{{ toYaml . | nindent 2 }}{{ end }}
{{- with .Values.sidecar.envFrom }}
envFrom:
  {{- toYaml . | nindent 2 }}
{{- end }}
volumeMounts:
  - {name: socket, mountPath: /run/tfbridge}
  - {name: plugins, mountPath: /plugins, readOnly: true}
  - {name: cache, mountPath: /var/cache/tfbridge}
  - {name: tmp, mountPath: /tmp}
  {{- with .Values.sidecar.volumeMounts }}{{ toYaml . | nindent 2 }}{{ end }}
startupProbe:
  httpGet: {path: /readyz, port: sidecar}
  periodSeconds: 1
  failureThreshold: 120
# Slow to give up: a restart loses the results of running creates.
livenessProbe:
  httpGet: {path: /healthz, port: sidecar}
  periodSeconds: 30
  timeoutSeconds: 10
  failureThreshold: 10
{{ include "tfbridge.container" (list . .Values.sidecar "sidecar") }}
{{- end }}

{{/* Takes the root and a shard. */}}
{{- define "tfbridge.controller" -}}
{{- $root := index . 0 }}
{{- $shard := index . 1 -}}
name: controller
args:
  - controller
  - --bridge=unix:///run/tfbridge/bridge.sock
  - --state-namespace={{ include "tfbridge.stateNamespace" $root }}
  {{- range $root.Values.encryption.keys }}
  - --state-key-file=/var/run/secrets/tfbridge/{{ . }}
  {{- end }}
  {{- if $root.Values.encryption.writePlain }}
  - --write-plain
  {{- end }}
  {{- range include "tfbridge.listedKinds" $root | fromJsonArray }}
  - --listed-kind={{ . }}
  {{- end }}
  {{- with $shard.name }}
  - --shard={{ . }}
  {{- end }}
  {{- range $shard.watchNamespaces }}
  - --watch-namespace={{ . }}
  {{- end }}
  {{- with $shard.watchLabel }}
  - {{ printf "--watch-label=%s" . | quote }}
  {{- end }}
  {{- include "tfbridge.commonArgs" (list $root $root.Values.controller) | nindent 2 }}
env:
  - name: TFBRIDGE_IDENTITY
    valueFrom: {fieldRef: {fieldPath: metadata.name}}
  {{- with $root.Values.controller.env }}{{ toYaml . | nindent 2 }}{{ end }}
volumeMounts:
  - {name: socket, mountPath: /run/tfbridge}
  - {name: kubernetes-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
  {{- if $root.Values.encryption.keys }}
  - {name: state-keys, mountPath: /var/run/secrets/tfbridge, readOnly: true}
  {{- end }}
  {{- with $root.Values.controller.volumeMounts }}{{ toYaml . | nindent 2 }}{{ end }}
readinessProbe:
  httpGet: {path: /readyz, port: controller}
  periodSeconds: 5
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /healthz, port: controller}
  periodSeconds: 20
  timeoutSeconds: 10
  failureThreshold: 6
{{ include "tfbridge.container" (list $root $root.Values.controller "controller") }}
{{- end }}

{{/* Takes the root and a container's values. */}}
{{- define "tfbridge.commonArgs" -}}
{{- $root := index . 0 }}
{{- $own := index . 1 -}}
- --http-listen=[::]:{{ $own.port }}
- --log-format={{ $root.Values.log.format }}
- --log-level={{ $root.Values.log.level }}
{{- range $own.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{/* Takes the root, a container's values and its name. */}}
{{- define "tfbridge.container" -}}
{{- $root := index . 0 }}
{{- $own := index . 1 -}}
image: {{ include "tfbridge.image" $root | quote }}
imagePullPolicy: {{ $root.Values.image.pullPolicy }}
ports:
  - {name: {{ index . 2 }}, containerPort: {{ $own.port }}}
resources: {{ toJson $own.resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- include "tfbridge.securityContext" $root | nindent 2 }}
{{- end }}
