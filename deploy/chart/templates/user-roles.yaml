{{- $read := list "get" "list" "watch" }}
{{- $write := concat $read (list "create" "update" "patch" "delete" "deletecollection") }}
{{- range $role, $verbs := dict "view" $read "edit" $write }}
---
# Kinds are named one by one, because a wildcard would take in the provider configs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "tfbridge.role" $ }}:{{ $role }}
  labels:
    {{- include "tfbridge.labels" $ | nindent 4 }}
    {{- if $.Values.rbac.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
    {{- end }}
rules:
  - apiGroups: [tfbridge.dev]
    resources: [providers]
    verbs: {{ toJson $read }}
  - apiGroups: [tfbridge.dev]
    resources: [inputgrants]
    verbs: {{ toJson $verbs }}
  {{- range $name, $provider := $.Values.providers }}
  {{- with $provider.userResources }}
  {{- if or (has "providerconfigs" .) (has "clusterproviderconfigs" .) }}
  {{- fail (printf "providers.%s.userResources cannot hold provider configs: bind the role %s:configure instead" $name (include "tfbridge.role" $)) }}
  {{- end }}
  - apiGroups: [{{ $name }}.tfbridge.dev]
    resources: {{ toJson . }}
    verbs: {{ toJson $verbs }}
  {{- end }}
  {{- end }}
  {{- with $.Values.modules.userResources }}
  - apiGroups: [modules.tfbridge.dev]
    resources: {{ toJson . }}
    verbs: {{ toJson $verbs }}
  {{- end }}
{{- end }}
{{- with .Values.modules.userResources }}
---
# For a tenant who gets what Modules offer, and none of the providers' kinds. A wildcard would take in the status.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "tfbridge.role" $ }}:instances
  labels:
    {{- include "tfbridge.labels" $ | nindent 4 }}
rules:
  - apiGroups: [modules.tfbridge.dev]
    resources: {{ toJson . }}
    verbs: {{ toJson $write }}
{{- end }}
{{- if .Values.providers }}
---
# Never aggregated: a provider config can name the sidecar's files and any endpoint that it reaches.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "tfbridge.role" . }}:configure
  labels:
    {{- include "tfbridge.labels" . | nindent 4 }}
rules:
  - apiGroups: {{ include "tfbridge.groups" . }}
    resources: [providerconfigs]
    verbs: {{ toJson $write }}
{{- end }}
