name: a ConfigMap is edited in place and replaced when renamed
provider: kubernetes
kind: ConfigMapV1
steps:
  - spec: {forProvider: {metadata: {name: scenario-site}, data: {host: a.example}}}
    expect: {action: Create, atProvider: {metadata: {namespace: default}}}
  - spec: {forProvider: {metadata: {name: scenario-site}, data: {host: b.example}}}
    expect: {action: Update, fields: [data]}
  - spec: {forProvider: {metadata: {name: scenario-renamed}, data: {host: b.example}}}
    expect: {action: Replace, fields: [metadata]}
  - spec: {forProvider: {metadata: {name: Not A Name}}}
    expect: {problems: [{reason: InvalidValue, field: metadata.name}]}
---
name: a Secret's type cannot change
provider: kubernetes
kind: SecretV1
steps:
  - spec: {forProvider: {metadata: {name: scenario-login}, data: {username: app, password: first-password}}}
    expect: {action: Create, atProvider: {type: Opaque}}
  - spec: {forProvider: {metadata: {name: scenario-login}, data: {username: app, password: second-password}}}
    expect: {action: Update, fields: [data]}
  - spec:
      forProvider:
        metadata: {name: scenario-login}
        type: kubernetes.io/basic-auth
        data: {username: app, password: second-password}
    expect: {action: Replace, fields: [type]}
---
name: a Role gains a rule
provider: kubernetes
kind: RoleV1
steps:
  - spec:
      forProvider:
        metadata: {name: scenario-reader}
        rule: [&pods {apiGroups: [""], resources: [pods], verbs: [get, list]}]
    expect: {action: Create}
  - spec:
      forProvider:
        metadata: {name: scenario-reader}
        rule: [*pods, {apiGroups: [apps], resources: [deployments], verbs: [get]}]
    expect: {action: Update, fields: [rule]}
