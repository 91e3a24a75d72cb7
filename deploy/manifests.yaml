# Written by `make manifests`. Do not edit.
---
# Source: tfbridge/templates/disruption-budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "tfbridge"
  namespace: "tfbridge"
  labels:
    app.kubernetes.io/name: tfbridge
    app.kubernetes.io/instance: "tfbridge"
spec:
  maxUnavailable: 1
  # Else a pod that cannot start would block the drain of its node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tfbridge
      app.kubernetes.io/instance: "tfbridge"
      tfbridge.dev/shard: ""

---
# Source: tfbridge/templates/account.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "tfbridge"
  namespace: "tfbridge"
  labels:
    app.kubernetes.io/name: tfbridge
    app.kubernetes.io/instance: "tfbridge"
automountServiceAccountToken: false

---
# Source: tfbridge/templates/controller-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tfbridge:tfbridge:cluster
  labels:
    app.kubernetes.io/name: tfbridge
    app.kubernetes.io/instance: "tfbridge"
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
  - apiGroups: ["aws.tfbridge.dev","google.tfbridge.dev","kubernetes.tfbridge.dev","postgresql.tfbridge.dev","random.tfbridge.dev","time.tfbridge.dev","tls.tfbridge.dev"]
    resources: [clusterproviderconfigs]
    verbs: [get, list, watch, patch]
  - apiGroups: ["aws.tfbridge.dev","google.tfbridge.dev","kubernetes.tfbridge.dev","postgresql.tfbridge.dev","random.tfbridge.dev","time.tfbridge.dev","tls.tfbridge.dev"]
    resources: [clusterproviderconfigs/status]
    verbs: [patch, update]
---
# Source: tfbridge/templates/controller-roles.yaml
# What the controller needs in each namespace that it serves. Patches set finalizers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tfbridge:tfbridge:served
  labels:
    app.kubernetes.io/name: tfbridge
    app.kubernetes.io/instance: "tfbridge"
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
  - apiGroups: ["aws.tfbridge.dev","google.tfbridge.dev","kubernetes.tfbridge.dev","postgresql.tfbridge.dev","random.tfbridge.dev","time.tfbridge.dev","tls.tfbridge.dev"]
    resources: ["*"]
    verbs: [get, list, watch, patch]
  - apiGroups: ["aws.tfbridge.dev","google.tfbridge.dev","kubernetes.tfbridge.dev","postgresql.tfbridge.dev","random.tfbridge.dev","time.tfbridge.dev","tls.tfbridge.dev"]
    resources: ["*/status"]
    verbs: [patch, update]
  # The children of instances. Their kinds are known only once a Module is loaded.
  - apiGroups: ["aws.tfbridge.dev","google.tfbridge.dev","kubernetes.tfbridge.dev","postgresql.tfbridge.dev","random.tfbridge.dev","time.tfbridge.dev","tls.tfbridge.dev"]
    resources: ["*"]
    verbs: [create, update, delete]
---
# Source: tfbridge/templates/user-roles.yaml
# Kinds are named one by one, because a wildcard would take in the provider configs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tfbridge:tfbridge:edit
  labels:
    app.kubernetes.io/name: tfbridge
    app.kubernetes.io/instance: "tfbridge"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [tfbridge.dev]
    resources: [providers]
    verbs: ["get","list","watch"]
  - apiGroups: [tfbridge.dev]
    resources: [inputgrants]
    verbs: ["get","list","watch","create","update","patch","delete","deletecollection"]
---
# Source: tfbridge/templates/user-roles.yaml
# Kinds are named one by one, because a wildcard would take in the provider configs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tfbridge:tfbridge:view
  labels:
    app.kubernetes.io/name: tfbridge
    app.kubernetes.io/instance: "tfbridge"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [tfbridge.dev]
    resources: [providers]
    verbs: ["get","list","watch"]
  - apiGroups: [tfbridge.dev]
    resources: [inputgrants]
    verbs: ["get","list","watch"]
---
# Source: tfbridge/templates/user-roles.yaml
# Never aggregated: a provider config can name the sidecar's files and any endpoint that it reaches.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tfbridge:tfbridge:configure
  labels:
    app.kubernetes.io/name: tfbridge
    app.kubernetes.io/instance: "tfbridge"
rules:
  - apiGroups: ["aws.tfbridge.dev","google.tfbridge.dev","kubernetes.tfbridge.dev","postgresql.tfbridge.dev","random.tfbridge.dev","time.tfbridge.dev","tls.tfbridge.dev"]
    resources: [providerconfigs]
    verbs: ["get","list","watch","create","update","patch","delete","deletecollection"]

---
# Source: tfbridge/templates/controller-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tfbridge:tfbridge:cluster
  labels:
    app.kubernetes.io/name: tfbridge
    app.kubernetes.io/instance: "tfbridge"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tfbridge:tfbridge:cluster
subjects:
  - kind: ServiceAccount
    name: "tfbridge"
    namespace: "tfbridge"
---
# Source: tfbridge/templates/controller-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tfbridge:tfbridge:served
  labels:
    app.kubernetes.io/name: tfbridge
    app.kubernetes.io/instance: "tfbridge"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tfbridge:tfbridge:served
subjects:
  - kind: ServiceAccount
    name: "tfbridge"
    namespace: "tfbridge"
---
# Source: tfbridge/templates/controller-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tfbridge:tfbridge:state
  namespace: "tfbridge"
  labels:
    app.kubernetes.io/name: tfbridge
    app.kubernetes.io/instance: "tfbridge"
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, update, delete]
---
# Source: tfbridge/templates/controller-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tfbridge:tfbridge:state
  namespace: "tfbridge"
  labels:
    app.kubernetes.io/name: tfbridge
    app.kubernetes.io/instance: "tfbridge"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tfbridge:tfbridge:state
subjects:
  - kind: ServiceAccount
    name: "tfbridge"
    namespace: "tfbridge"

---
# Source: tfbridge/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "tfbridge"
  namespace: "tfbridge"
  labels:
    app.kubernetes.io/name: tfbridge
    app.kubernetes.io/instance: "tfbridge"
spec:
  replicas: 1
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: tfbridge
      app.kubernetes.io/instance: "tfbridge"
      tfbridge.dev/shard: ""
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tfbridge
        app.kubernetes.io/instance: "tfbridge"
        tfbridge.dev/shard: ""
    spec:
      serviceAccountName: "tfbridge"
      # The token is mounted by hand, so that providers cannot read it.
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 3600
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: sidecar
          # A native sidecar is told to stop only after the controller has stored the running changes and exited.
          restartPolicy: Always
          args:
            - serve
            - --listen=unix:///run/tfbridge/bridge.sock
            - --plugin-dir=/plugins
            - --plugin-dir=/usr/local/share/tfbridge/plugins
            - --cache-dir=/var/cache/tfbridge
            - --http-listen=[::]:8081
            - --log-format=json
            - --log-level=info
          env:
            - {name: HOME, value: /tmp}
          volumeMounts:
            - {name: socket, mountPath: /run/tfbridge}
            - {name: plugins, mountPath: /plugins, readOnly: true}
            - {name: cache, mountPath: /var/cache/tfbridge}
            - {name: tmp, mountPath: /tmp}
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
          image: "localhost/tfbridge:0.2.0"
          imagePullPolicy: IfNotPresent
          ports:
            - {name: sidecar, containerPort: 8081}
          resources: {"requests":{"cpu":"200m","ephemeral-storage":"2Gi","memory":"1Gi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: controller
          args:
            - controller
            - --bridge=unix:///run/tfbridge/bridge.sock
            - --state-namespace=tfbridge
            - --http-listen=[::]:8080
            - --log-format=json
            - --log-level=info
          env:
            - name: TFBRIDGE_IDENTITY
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          volumeMounts:
            - {name: socket, mountPath: /run/tfbridge}
            - {name: kubernetes-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
          readinessProbe:
            httpGet: {path: /readyz, port: controller}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: controller}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          image: "localhost/tfbridge:0.2.0"
          imagePullPolicy: IfNotPresent
          ports:
            - {name: controller, containerPort: 8080}
          resources: {"requests":{"cpu":"50m","ephemeral-storage":"64Mi","memory":"128Mi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - {name: socket, emptyDir: {}}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: plugins
          emptyDir: {}
        - name: kubernetes-token
          projected:
            sources:
              # Renewed at 80% of its life, so what is left of it outlasts the grace period.
              - serviceAccountToken: {path: token, expirationSeconds: 18000}
              - configMap:
                  name: kube-root-ca.crt
                  items: [{key: ca.crt, path: ca.crt}]
              - downwardAPI:
                  items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]

---
# Source: tfbridge/templates/child-policy.yaml
# RBAC cannot tell a child from another resource, or leave the provider configs out of a wildcard.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tfbridge.children.tfbridge.dev
  labels:
    app.kubernetes.io/name: tfbridge
    app.kubernetes.io/instance: "tfbridge"
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: ["aws.tfbridge.dev","google.tfbridge.dev","kubernetes.tfbridge.dev","postgresql.tfbridge.dev","random.tfbridge.dev","time.tfbridge.dev","tls.tfbridge.dev"]
        apiVersions: ["*"]
        resources: ["*"]
        operations: [CREATE, DELETE]
  matchConditions:
    - name: controller
      expression: request.userInfo.username == "system:serviceaccount:tfbridge:tfbridge"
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
# Source: tfbridge/templates/crd-policy.yaml
# RBAC can allow writing all CRDs or named ones, and the names of ours come from providers' schemas.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tfbridge.crds.tfbridge.dev
  labels:
    app.kubernetes.io/name: tfbridge
    app.kubernetes.io/instance: "tfbridge"
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: [v1]
        resources: [customresourcedefinitions]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: controller
      expression: request.userInfo.username == "system:serviceaccount:tfbridge:tfbridge"
  validations:
    - expression: object.spec.group in ["aws.tfbridge.dev","google.tfbridge.dev","kubernetes.tfbridge.dev","postgresql.tfbridge.dev","random.tfbridge.dev","time.tfbridge.dev","tls.tfbridge.dev","modules.tfbridge.dev","tfbridge.dev"]
      message: tfbridge may write CRDs only for the providers in its chart's values, and for Modules
---
# Source: tfbridge/templates/child-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tfbridge.children.tfbridge.dev
  labels:
    app.kubernetes.io/name: tfbridge
    app.kubernetes.io/instance: "tfbridge"
spec:
  policyName: tfbridge.children.tfbridge.dev
  validationActions: [Deny]

---
# Source: tfbridge/templates/crd-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tfbridge.crds.tfbridge.dev
  labels:
    app.kubernetes.io/name: tfbridge
    app.kubernetes.io/instance: "tfbridge"
spec:
  policyName: tfbridge.crds.tfbridge.dev
  validationActions: [Deny]
