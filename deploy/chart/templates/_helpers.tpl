{{- define "tfbridge.labels" -}}
app.kubernetes.io/name: tfbridge
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The metadata of an object in the release's namespace. Takes the root, and a shard's name if it is that shard's. */}}
{{- define "tfbridge.metadata" -}}
{{- $root := first . -}}
name: {{ prepend (rest .) $root.Release.Name | compact | join "-" | quote }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "tfbridge.labels" $root | nindent 2 }}
{{- end }}

{{/* The labels that select the pods of a shard. Takes the root and the shard. */}}
{{- define "tfbridge.shardLabels" -}}
{{ include "tfbridge.labels" (first .) }}
tfbridge.dev/shard: {{ quote (last .).name }}
{{- end }}

{{- define "tfbridge.account" -}}
{{ .Values.serviceAccount.name | default .Release.Name }}
{{- end }}

{{- define "tfbridge.stateNamespace" -}}
{{ .Values.stateNamespace | default .Release.Namespace }}
{{- end }}

{{/* The state namespace names an installation, here as in its finalizer, so that several fit in one cluster. */}}
{{- define "tfbridge.role" -}}
tfbridge:{{ include "tfbridge.stateNamespace" . }}
{{- end }}

{{- define "tfbridge.image" -}}
{{- $image := .Values.image }}
{{- $repository := required "set image.repository: no image is published, and `make image` builds one" $image.repository }}
{{- if $image.digest }}{{ $repository }}@{{ $image.digest }}
{{- else }}{{ $repository }}:{{ $image.tag | default .Chart.AppVersion }}
{{- end }}
{{- end }}

{{- define "tfbridge.securityContext" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{/* A JSON array of the providers' API groups. */}}
{{- define "tfbridge.groups" -}}
{{- $groups := list }}
{{- if hasKey .Values.providers "modules" }}{{ fail "a provider cannot be named modules: that group holds the kinds of Modules" }}{{ end }}
{{- range keys .Values.providers | sortAlpha }}{{ $groups = append $groups (printf "%s.tfbridge.dev" .) }}{{ end }}
{{- toJson $groups }}
{{- end }}

{{/* A JSON array of the API groups whose resources may be children of instances. */}}
{{- define "tfbridge.childGroups" -}}
{{- $groups := list }}
{{- range $name, $provider := .Values.providers }}
  {{- if dig "children" true $provider }}{{ $groups = append $groups (printf "%s.tfbridge.dev" $name) }}{{ end }}
{{- end }}
{{- toJson $groups }}
{{- end }}

{{/* A JSON array of the API groups that have resources or instances. */}}
{{- define "tfbridge.managedGroups" -}}
{{- append (include "tfbridge.groups" . | fromJsonArray) "modules.tfbridge.dev" | toJson }}
{{- end }}

{{/* A JSON array of the CRDs to which the category `tfbridge` is limited. Empty for no limit. */}}
{{- define "tfbridge.listedKinds" -}}
{{- $kinds := list }}
{{- range .Values.modules.userResources }}{{ $kinds = append $kinds (printf "%s.modules.tfbridge.dev" .) }}{{ end }}
{{- $limited := ternary .Values.rbac.tenantCategory (not (empty $kinds)) (kindIs "bool" .Values.rbac.tenantCategory) }}
{{- range $name, $provider := .Values.providers }}
  {{- range $provider.userResources }}{{ $kinds = append $kinds (printf "%s.%s.tfbridge.dev" . $name) }}{{ end }}
{{- end }}
{{- if and $limited (not $kinds) }}{{ fail "rbac.tenantCategory needs userResources" }}{{ end }}
{{- ternary $kinds list $limited | toJson }}
{{- end }}

{{/* Binds an admission policy in the namespaces that are served. Takes root and name. */}}
{{- define "tfbridge.policyBinding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .name }}
  labels:
    {{- include "tfbridge.labels" .root | nindent 4 }}
spec:
  policyName: {{ .name }}
  validationActions: [Deny]
  {{- with include "tfbridge.namespaces" .root | fromJsonArray }}
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
  {{- end }}
{{- end }}

{{/* A JSON array of the shards, with their defaults filled in. Without shards, one that has no name. */}}
{{- define "tfbridge.shards" -}}
{{- $shards := dict }}
{{- range .Values.shards | default (list (dict "name" "")) }}
  {{- if hasKey $shards .name }}{{ fail (printf "two shards are named %s" .name) }}{{ end }}
  {{- $shard := dict "name" .name "watchLabel" (.watchLabel | default "") "replicas" (dig "replicas" $.Values.replicas .) }}
  {{- $_ := set $shard "watchNamespaces" (.watchNamespaces | default $.Values.watchNamespaces) }}
  {{- $_ := set $shards .name $shard }}
{{- end }}
{{- $sorted := list }}
{{- range $shards }}{{ $sorted = append $sorted . }}{{ end }}
{{- toJson $sorted }}
{{- end }}

{{/* A JSON array of the namespaces that some shard serves. Empty for all. */}}
{{- define "tfbridge.namespaces" -}}
{{- $namespaces := list }}
{{- $all := false }}
{{- range include "tfbridge.shards" . | fromJsonArray }}
  {{- if .watchNamespaces }}{{ $namespaces = concat $namespaces .watchNamespaces }}{{ else }}{{ $all = true }}{{ end }}
{{- end }}
{{- ternary list (uniq $namespaces) $all | toJson }}
{{- end }}

{{/* Binds a role to the controller. Takes root, kind, role, and a namespace unless the binding is cluster-wide. */}}
{{- define "tfbridge.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if .namespace }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ include "tfbridge.role" .root }}:{{ .role }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "tfbridge.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ include "tfbridge.role" .root }}:{{ .role }}
subjects:
  - kind: ServiceAccount
    name: {{ include "tfbridge.account" .root | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
