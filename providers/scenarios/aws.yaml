name: a bucket changes in place and is replaced when renamed
provider: aws
kind: S3Bucket
import: {ignore: [forceDestroy]}
steps:
  - spec: {forProvider: {bucket: scenario-assets}}
    expect: {action: Create, atProvider: {arn: "arn:aws:s3:::scenario-assets"}}
  - spec: {forProvider: {bucket: scenario-assets, forceDestroy: true}}
    expect: {action: Update, fields: [forceDestroy]}
  - spec: {forProvider: {bucket: scenario-renamed, forceDestroy: true}}
    expect: {action: Replace, fields: [bucket]}
---
name: a subnet is replaced for another range
provider: aws
kind: Subnet
given:
  - apiVersion: aws.tfbridge.dev/v1alpha1
    kind: Vpc
    metadata: {name: main}
    spec: {forProvider: {cidrBlock: 10.77.0.0/16}}
steps:
  - spec:
      inputs: &inputs {vpc: {resource: {kind: Vpc, name: main}}}
      expressions: {vpcId: vpc.id, cidrBlock: "cidrsubnet(vpc.cidrBlock, 8, 1)"}
    expect: {action: Create, atProvider: {cidrBlock: 10.77.1.0/24}}
  - spec: {inputs: *inputs, expressions: {vpcId: vpc.id, cidrBlock: "cidrsubnet(vpc.cidrBlock, 8, 2)"}}
    expect: {action: Replace, fields: [cidrBlock]}
  - spec: {forProvider: {cidrBlock: 10.77.2.1/24}, inputs: *inputs, expressions: {vpcId: vpc.id}}
    expect: {problems: [{reason: InvalidValue, field: cidrBlock}]}
---
name: a role policy is imported by a two-part ID
provider: aws
kind: IamRolePolicy
given:
  - apiVersion: aws.tfbridge.dev/v1alpha1
    kind: IamRole
    metadata: {name: worker}
    spec:
      forProvider:
        name: scenario-worker
        assumeRolePolicy: '{"Statement":[{"Action":"sts:AssumeRole","Effect":"Allow","Principal":{"Service":"ec2.amazonaws.com"}}],"Version":"2012-10-17"}'
steps:
  - spec:
      forProvider:
        name: read
        policy: '{"Version":"2012-10-17","Statement":[{"Action":"s3:GetObject","Effect":"Allow","Resource":"*"}]}'
      inputs: &inputs {role: {resource: {kind: IamRole, name: worker}}}
      expressions: {role: role.name}
    expect: {action: Create, atProvider: {id: "scenario-worker:read"}}
  - spec:
      forProvider:
        name: read
        policy: '{"Version":"2012-10-17","Statement":[{"Action":"s3:ListBucket","Effect":"Allow","Resource":"*"}]}'
      inputs: *inputs
      expressions: {role: role.name}
    expect: {action: Update, fields: [policy]}
---
name: a write-only parameter changes only with its version
provider: aws
kind: SsmParameter
import: {ignore: [valueWoVersion]}
steps:
  - spec: {forProvider: {name: /scenario/token, type: SecureString, valueWo: first-token, valueWoVersion: 1}}
    expect: {action: Create}
  - spec: {forProvider: {name: /scenario/token, type: SecureString, valueWo: second-token, valueWoVersion: 1}}
    expect: {action: None}
  - spec: {forProvider: {name: /scenario/token, type: SecureString, valueWo: second-token, valueWoVersion: 2}}
    expect: {action: Update, atProvider: {version: 2}}
---
name: a log group's retention and tags change in place
provider: aws
kind: CloudwatchLogGroup
steps:
  - spec: {forProvider: {name: /scenario/app, retentionInDays: 7}}
    expect: {action: Create}
  - spec: {forProvider: {name: /scenario/app, retentionInDays: 30, tags: {app.kubernetes.io/name: shop}}}
    expect: {action: Update, fields: [retentionInDays, tags, tagsAll]}
  - spec: {forProvider: {name: /scenario/app, namePrefix: /scenario/}}
    expect: {problems: [{reason: Conflict, field: name}, {reason: Conflict, field: namePrefix}]}
