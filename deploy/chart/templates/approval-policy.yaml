{{- if .Values.policies.approval -}}
{{- $name := printf "%s.approval.tfbridge.dev" (include "tfbridge.stateNamespace" .) -}}
{{- $user := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "tfbridge.account" .) -}}
# An approval is an annotation, and RBAC cannot tell one patch from another.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "tfbridge.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: {{ include "tfbridge.managedGroups" . }}
        apiVersions: ["*"]
        resources: ["*"]
        operations: [CREATE, UPDATE]
  matchConditions:
    # It passes the approval of an instance on to the children.
    - name: not-the-controller
      expression: request.userInfo.username != {{ quote $user }}
  variables:
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: 'oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})'
    - name: lifecycle
      expression: object.?spec.?lifecycle.orValue({})
    - name: oldLifecycle
      expression: 'oldObject == null ? {} : oldObject.?spec.?lifecycle.orValue({})'
    - name: mayApprove
      expression: authorizer.requestResource.check("approve").allowed()
  validations:
    - expression: >-
        ["tfbridge.dev/approve", "tfbridge.dev/granted"].all(key,
          variables.annotations[?key].orValue("") in ["", variables.oldAnnotations[?key].orValue("")])
        || variables.mayApprove
      reason: Forbidden
      message: approving a plan needs the verb approve on this resource
    - expression: >-
        variables.lifecycle.?replace.orValue("") != "Auto"
        || (variables.oldLifecycle.?replace.orValue("") == "Auto"
          && variables.lifecycle.?replaceOn.orValue(["Spec"]).all(it, it in variables.oldLifecycle.?replaceOn.orValue(["Spec"])))
        || variables.mayApprove
      reason: Forbidden
      message: "replace: Auto approves replacements in advance, so setting or widening it needs the verb approve on this resource"
    - expression: >-
        ["mode", "recreate"].all(key,
          variables.oldLifecycle[?key].orValue("") != "Approve" || variables.lifecycle[?key].orValue("") == "Approve")
        || variables.mayApprove
      reason: Forbidden
      message: "leaving mode: Approve or recreate: Approve needs the verb approve on this resource"
---
{{ include "tfbridge.policyBinding" (dict "root" . "name" $name) }}
---
# Never aggregated. Whoever has it also needs to get and patch the object, as the role edit allows.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "tfbridge.role" . }}:approve
  labels:
    {{- include "tfbridge.labels" . | nindent 4 }}
rules:
  - apiGroups: {{ include "tfbridge.managedGroups" . }}
    resources: ["*"]
    verbs: [approve]
{{- end }}
