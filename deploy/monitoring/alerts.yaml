# Prometheus rules for one installation. docs/guides/monitoring.md says how to load them.
groups:
  - name: tfbridge
    rules:
      - alert: TfbridgeNoLeader
        expr: (sum(tfbridge_leader) or vector(0)) < 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No controller leads, so nothing is reconciled.
          description: Check the pods, and their access to the Lease. With shards, raise the 1 to their number.
      - alert: TfbridgeObjectInDoubt
        expr: sum by (group, kind, reason) (tfbridge_objects{reason=~"CreateOutcomeUnknown|RemoteMissing|InvalidRecord"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} stopped with {{ $labels.reason }}."
          description: A remote object or its record may be lost. Run `tfbridge status -A` for the objects and the next steps.
      - alert: TfbridgeObjectsFailing
        expr: sum by (group, kind, reason) (tfbridge_objects{reason=~"InvalidSpec|Conflict|DependencyCycle|ImportFailed|ProviderTooOld|ReadFailed|PlanFailed|ApplyFailed|NotConverging|ProviderUnavailable|SecretNotWritten"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} failing with {{ $labels.reason }}."
          description: Run `tfbridge status -A` for the objects and the next steps.
      - alert: TfbridgeApprovalPending
        expr: sum by (group, kind, reason) (tfbridge_objects{reason=~"ApprovalRequired|ReplacementRequired"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} held by {{ $labels.reason }}."
          description: Run `tfbridge status -A` for the objects and the next steps.
      - alert: TfbridgeObjectsWaiting
        expr: sum by (group, kind, reason) (tfbridge_objects{reason=~"WaitingForDependency|WaitingForReaders|WaitingForSuccessor"}) > 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} held by {{ $labels.reason }}."
          description: Run `tfbridge status -A` for the objects and the next steps.
      - alert: TfbridgeDriftUnrepaired
        expr: sum by (group, kind) (tfbridge_drifted_objects{state="unrepaired"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} changed outside tfbridge and not put back."
          description: Run `tfbridge status -A` for the objects and the next steps.
      - alert: TfbridgeDriftKeepsReturning
        expr: sum(increase(tfbridge_changes_total{cause="Remote"}[1h])) >= 5
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Outside changes are being undone again and again.
          description: Another tool may manage the same fields. Look for log lines with the cause Remote.
      - alert: TfbridgePassesFailing
        expr: sum(rate(tfbridge_reconciles_total{outcome="error"}[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The controller cannot use the API server, the sidecar or a record.
          description: Its log has the cause.
      - alert: TfbridgePanic
        expr: sum(increase(tfbridge_reconciles_total{outcome="panic"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The controller met a bug.
          description: Its log has the place.
      - alert: TfbridgeProviderCrashing
        expr: sum by (provider) (increase(tfbridge_provider_starts_total{cause="crash"}[30m])) >= 3
        labels: {severity: warning}
        annotations:
          summary: "The provider {{ $labels.provider }} keeps crashing."
          description: Run `tfbridge status -A` for the objects and the next steps.
      - alert: TfbridgePoolFull
        expr: min_over_time(tfbridge_provider_starts_waiting[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Providers wait for room in the pool.
          description: Raise --max-providers, or add a shard.
