{{- if .Values.rbac.crdPolicy -}}
{{- $name := printf "%s.crds.tfbridge.dev" (include "tfbridge.stateNamespace" .) -}}
{{- $user := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "tfbridge.account" .) -}}
# RBAC can allow writing all CRDs or named ones, and the names of ours come from providers' schemas.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "tfbridge.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: [v1]
        resources: [customresourcedefinitions]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: controller
      expression: request.userInfo.username == {{ quote $user }}
  validations:
    - expression: object.spec.group in {{ concat (include "tfbridge.groups" . | fromJsonArray) (list "modules.tfbridge.dev" "tfbridge.dev") | toJson }}
      message: tfbridge may write CRDs only for the providers in its chart's values, and for Modules
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "tfbridge.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
