name: a string keeps its value until its length changes
provider: random
kind: String
import: {id: self.result, ignore: [special]}
steps:
  - spec: {forProvider: {length: 12, special: false}}
    expect: {action: Create, atProvider: {length: 12}}
  - expect: {action: None}
  - spec: {forProvider: {length: 16, special: false}}
    expect: {action: Replace, fields: [length], atProvider: {length: 16}}
  - name: too short for its minimums
    spec: {forProvider: {length: 2, minUpper: 3}}
    expect: {problems: [{reason: InvalidValue, field: length}]}
---
name: a pet survives a provider upgrade
provider: random
kind: Pet
steps:
  - version: 3.1.0
    spec: {forProvider: {length: 3, keepers: {release: one}}}
    expect: {action: Create}
  - version: 3.9.0
    expect: {action: None}
  - spec: {forProvider: {length: 3, keepers: {release: two}}}
    expect: {action: Replace, fields: [keepers]}
---
name: an integer keeps digits that a float would lose
provider: random
kind: Integer
import: {id: '"${self.result},${self.min},${self.max}"'}
steps:
  - spec: {forProvider: {min: 9007199254740993, max: 9007199254740993}}
    expect: {action: Create, atProvider: {result: 9007199254740993}}
  - name: a required field is missing
    spec: {forProvider: {min: 1}}
    expect: {problems: [{reason: MissingField, field: max}]}
---
name: a UUID is imported by its value
provider: random
kind: Uuid
steps:
  - spec: {forProvider: {}}
    expect: {action: Create}
