# Health of tfbridge's objects in Argo CD. Merge it into Argo CD's own ConfigMap:
#   kubectl -n argocd patch configmap argocd-cm --patch-file argocd-cm.yaml
# Only this key takes a wildcard. If you already set it, add the entry to yours.
data:
  resource.customizations: |
    "*tfbridge.dev/*":
      health.lua: |
        local status = obj.status or {}
        local conditions = {}
        for _, condition in ipairs(status.conditions or {}) do
          conditions[condition.type] = condition
        end
        local synced = conditions.Synced
        if synced == nil or status.observedGeneration ~= obj.metadata.generation then
          return {status = "Progressing", message = "Waiting for the controller"}
        end

        local ready = conditions.Ready or {}
        local failing = conditions.Stalled ~= nil or ready.reason == "Failing"
        for _, problem in ipairs(status.problems or {}) do
          failing = failing or problem.severity == "Error"
        end
        local health = "Progressing"
        if synced.reason == "Paused" then
          health = "Suspended"
        elseif failing then
          health = "Degraded"
        elseif synced.status == "True" and ready.status == "True" then
          health = "Healthy"
        end
        return {status = health, message = (status.lastFailure or {}).message or synced.message or synced.reason}
