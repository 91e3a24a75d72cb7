{{- $groups := include "tfbridge.childGroups" . | fromJsonArray -}}
{{- if and .Values.rbac.childPolicy $groups -}}
{{- $name := printf "%s.children.tfbridge.dev" (include "tfbridge.stateNamespace" .) -}}
{{- $user := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "tfbridge.account" .) -}}
# RBAC cannot tell a child from another resource, or leave the provider configs out of a wildcard.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "tfbridge.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: {{ toJson $groups }}
        apiVersions: ["*"]
        resources: ["*"]
        operations: [CREATE, DELETE]
  matchConditions:
    - name: controller
      expression: request.userInfo.username == {{ quote $user }}
  variables:
    - name: metadata
      expression: '(request.operation == "CREATE" ? object : oldObject).metadata'
  validations:
    - expression: '!(request.resource.resource in ["providerconfigs", "clusterproviderconfigs"])'
      message: tfbridge may neither create nor delete a provider config
    # Any one of its marks makes it a child, so an edit that removes another does not keep it from being deleted.
    - expression: >-
        "tfbridge.dev/instance" in variables.metadata.?labels.orValue({})
        || "tfbridge.dev/held-by-instance" in variables.metadata.?finalizers.orValue([])
        || variables.metadata.?ownerReferences.orValue([]).exists(it, it.apiVersion.startsWith("modules.tfbridge.dev/"))
      message: tfbridge may create and delete only the children of instances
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
