name: a role's limits change in place
provider: postgresql
kind: Role
steps:
  - spec: {forProvider: {name: scenario_app, login: true}}
    expect: {action: Create, atProvider: {connectionLimit: -1}}
  - spec: {forProvider: {name: scenario_app, login: true, connectionLimit: 5}}
    expect: {action: Update, fields: [connectionLimit]}
  - spec: {forProvider: {name: scenario_app, login: true, connectionLimit: -7}}
    expect: {problems: [{reason: InvalidValue, field: connectionLimit}]}
---
name: a database is renamed in place and replaced for another encoding
provider: postgresql
kind: Database
given:
  - apiVersion: postgresql.tfbridge.dev/v1alpha1
    kind: Role
    metadata: {name: owner}
    spec: {forProvider: {name: scenario_owner}}
steps:
  - spec:
      forProvider: {name: scenario_shop}
      inputs: &inputs {owner: {resource: {kind: Role, name: owner}}}
      expressions: {owner: owner.name}
    expect: {action: Create, atProvider: {owner: scenario_owner, encoding: UTF8}}
  - spec: {forProvider: {name: scenario_store}, inputs: *inputs, expressions: {owner: owner.name}}
    expect: {action: Update, fields: [name]}
  - spec: {forProvider: {name: scenario_store, encoding: LATIN1}, inputs: *inputs, expressions: {owner: owner.name}}
    expect: {action: Replace, fields: [encoding]}
---
name: a schema is created and found again
provider: postgresql
kind: Schema
steps:
  - spec: {forProvider: {name: scenario_billing, database: postgres}}
    expect: {action: Create, atProvider: {id: postgres.scenario_billing}}
