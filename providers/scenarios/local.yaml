name: a file is written anew when its content changes
provider: local
kind: File
steps:
  - spec: {forProvider: {filename: scenario-plain.txt, content: one}}
    expect: {action: Create, atProvider: {contentMd5: f97c5d29941bfb1b2fdab0874906ab82}}
  - spec: {forProvider: {filename: scenario-plain.txt, content: two}}
    expect: {action: Replace, fields: [content]}
  - spec: {forProvider: {filename: scenario-plain.txt, content: two, filePermission: "0999"}}
    expect: {problems: [{reason: InvalidValue, field: filePermission}]}
---
name: a sensitive file takes its content from a Secret
provider: local
kind: SensitiveFile
given:
  - {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: not-a-real-password}}
steps:
  - spec:
      forProvider: {filename: scenario-sensitive.txt}
      inputs: &inputs {login: {secret: {name: login}}}
      expressions: {content: login.password}
    expect: {action: Create, atProvider: {filePermission: "0700"}}
  - spec:
      forProvider: {filename: scenario-sensitive.txt, filePermission: "0600"}
      inputs: *inputs
      expressions: {content: login.password}
    expect: {action: Replace, fields: [filePermission]}
