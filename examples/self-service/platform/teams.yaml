# A namespace for each team, in which its group may write Applications and nothing else.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {example.com/self-service: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: applications, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "tfbridge:tfbridge:instances"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: shop}]
---
apiVersion: v1
kind: Namespace
metadata:
  name: billing
  labels: {example.com/self-service: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: applications, namespace: billing}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "tfbridge:tfbridge:instances"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: billing}]
---
apiVersion: v1
kind: Namespace
metadata:
  name: search
  labels: {example.com/self-service: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: applications, namespace: search}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "tfbridge:tfbridge:instances"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: search}]
