{{- if .Values.policies.preventDestroy -}}
{{- $name := printf "%s.prevent-destroy.tfbridge.dev" (include "tfbridge.stateNamespace" .) -}}
{{- $user := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "tfbridge.account" .) -}}
# The controller keeps the remote object in any case, but it cannot take back the deletion of the resource.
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
        operations: [DELETE]
  matchConditions:
    # It deletes a protected child only to forget or move its remote object.
    - name: not-the-controller
      expression: request.userInfo.username != {{ quote $user }}
    - name: protected
      expression: oldObject.metadata.?annotations[?"tfbridge.dev/prevent-destroy"].orValue("").lowerAscii() == "true"
  validations:
    - expression: >-
        has(oldObject.metadata.deletionTimestamp)
        || oldObject.?spec.?lifecycle.?deletion.orValue("") == "Abandon"
        || oldObject.?spec.?lifecycle.?mode.orValue("") == "Observe"
        || oldObject.?status.?conditions.orValue([]).exists(it, it.type == "Synced" && it.reason == "Moved")
      reason: Forbidden
      message: >-
        it has the annotation tfbridge.dev/prevent-destroy. Remove that to delete the remote object,
        or set spec.lifecycle.deletion to Abandon to keep it
---
{{ include "tfbridge.policyBinding" (dict "root" . "name" $name) }}
{{- end }}
