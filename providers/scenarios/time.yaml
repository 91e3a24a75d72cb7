name: a fixed time is replaced by a trigger
provider: time
kind: Static
import: {ignore: [triggers]}
steps:
  - spec: {forProvider: {rfc3339: "2024-02-29T12:00:00Z"}}
    expect: {action: Create, atProvider: {year: 2024, month: 2, day: 29}}
  - spec: {forProvider: {rfc3339: "2024-02-29T12:00:00Z", triggers: {image: v2}}}
    expect: {action: Replace, fields: [triggers]}
  - spec: {forProvider: {rfc3339: yesterday}}
    expect: {problems: [{reason: InvalidValue, field: rfc3339}]}
---
name: an offset changes in place
provider: time
kind: Offset
import: {id: '"${self.baseRfc3339},0,0,${self.offsetDays},0,0,0"'}
steps:
  - spec: {forProvider: {baseRfc3339: "2024-02-28T00:00:00Z", offsetDays: 1}}
    expect: {action: Create, atProvider: {rfc3339: "2024-02-29T00:00:00Z"}}
  - spec: {forProvider: {baseRfc3339: "2024-02-28T00:00:00Z", offsetDays: 2}}
    expect: {action: Update, fields: [offsetDays], atProvider: {rfc3339: "2024-03-01T00:00:00Z"}}
