name: a key is replaced when its curve changes
provider: tls
kind: PrivateKey
steps:
  - spec: {forProvider: {algorithm: ECDSA}}
    expect: {action: Create, atProvider: {ecdsaCurve: P224}}
  - spec: {forProvider: {algorithm: ECDSA, ecdsaCurve: P256}}
    expect: {action: Replace, fields: [ecdsaCurve]}
  - spec: {forProvider: {algorithm: ROT13}}
    expect: {problems: [{reason: InvalidValue, field: algorithm}]}
---
name: a certificate is signed with another object's secret key
provider: tls
kind: SelfSignedCert
given:
  - apiVersion: tls.tfbridge.dev/v1alpha1
    kind: PrivateKey
    metadata: {name: signer}
    spec: {forProvider: {algorithm: ED25519}}
steps:
  - spec:
      forProvider: {subject: [{commonName: shop.example}], validityPeriodHours: 24, allowedUses: [server_auth]}
      inputs: &inputs {key: {resource: {kind: PrivateKey, name: signer}}}
      expressions: &expressions {privateKeyPem: key.privateKeyPem}
    expect: {action: Create, atProvider: {keyAlgorithm: ED25519}}
  - name: the renewal window changes in place
    spec:
      forProvider:
        subject: [{commonName: shop.example}]
        validityPeriodHours: 24
        allowedUses: [server_auth]
        earlyRenewalHours: 2
      inputs: *inputs
      expressions: *expressions
    expect: {action: Update, fields: [earlyRenewalHours]}
  - spec:
      forProvider:
        subject: [{commonName: store.example}]
        validityPeriodHours: 24
        allowedUses: [server_auth]
        earlyRenewalHours: 2
      inputs: *inputs
      expressions: *expressions
    expect: {action: Replace, fields: [subject]}
