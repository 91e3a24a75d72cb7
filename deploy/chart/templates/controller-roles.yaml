{{- $groups := include "tfbridge.groups" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "tfbridge.role" . }}:cluster
  labels:
    {{- include "tfbridge.labels" . | nindent 4 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch, create, patch]
  # Their labels decide who may use a ClusterProviderConfig, and whom an InputGrant selects.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # An input may name any namespace, and only its InputGrants say whether the rest may be read.
  - apiGroups: [tfbridge.dev]
    resources: [inputgrants]
    verbs: [get, list, watch]
  - apiGroups: [tfbridge.dev]
    resources: [providers, modules]
    verbs: [get, list, watch, patch]
  # Statuses are patched. During an upgrade, an older pod may still finish its changes with an update.
  - apiGroups: [tfbridge.dev]
    resources: [providers/status]
    verbs: [patch, update]
  - apiGroups: [tfbridge.dev]
    resources: [modules/status]
    verbs: [patch]
  {{- if .Values.providers }}
  - apiGroups: {{ $groups }}
    resources: [clusterproviderconfigs]
    verbs: [get, list, watch, patch]
  - apiGroups: {{ $groups }}
    resources: [clusterproviderconfigs/status]
    verbs: [patch, update]
  {{- end }}
---
{{ include "tfbridge.binding" (dict "root" . "kind" "ClusterRole" "role" "cluster") }}
---
# What the controller needs in each namespace that it serves. Patches set finalizers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "tfbridge.role" . }}:served
  labels:
    {{- include "tfbridge.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, patch, create, update, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [tfbridge.dev]
    resources: [inputgrants/status]
    verbs: [patch]
  # Instances of Modules. The wildcard takes in their status.
  - apiGroups: [modules.tfbridge.dev]
    resources: ["*"]
    verbs: [get, list, watch, patch]
  {{- if .Values.providers }}
  - apiGroups: {{ $groups }}
    resources: ["*"]
    verbs: [get, list, watch, patch]
  - apiGroups: {{ $groups }}
    resources: ["*/status"]
    verbs: [patch, update]
  {{- end }}
  {{- with include "tfbridge.childGroups" . | fromJsonArray }}
  # The children of instances. Their kinds are known only once a Module is loaded.
  - apiGroups: {{ toJson . }}
    resources: ["*"]
    verbs: [create, update, delete]
  {{- end }}
{{- range include "tfbridge.namespaces" . | fromJsonArray | default (list "") }}
---
{{ include "tfbridge.binding" (dict "root" $ "kind" "ClusterRole" "role" "served" "namespace" .) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "tfbridge.role" . }}:state
  namespace: {{ include "tfbridge.stateNamespace" . | quote }}
  labels:
    {{- include "tfbridge.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, update, delete]
---
{{ include "tfbridge.binding" (dict "root" . "kind" "Role" "role" "state" "namespace" (include "tfbridge.stateNamespace" .)) }}
