# The platform's logins. They serve only the namespaces with this label, and no team can read them.
apiVersion: aws.tfbridge.dev/v1alpha1
kind: ClusterProviderConfig
metadata:
  name: platform
spec:
  namespaceSelector:
    matchLabels: {example.com/self-service: "true"}
  forProvider:
    region: us-east-1
  inputs:
    keys: {secret: {name: aws-keys, namespace: tfbridge}}
  expressions:
    accessKey: keys.id
    secretKey: keys.secret
---
apiVersion: postgresql.tfbridge.dev/v1alpha1
kind: ClusterProviderConfig
metadata:
  name: platform
spec:
  namespaceSelector:
    matchLabels: {example.com/self-service: "true"}
  forProvider:
    sslmode: require
  inputs:
    admin: {secret: {name: postgres-admin, namespace: tfbridge}}
  expressions:
    host: admin.host
    port: tonumber(admin.port)
    username: admin.username
    password: admin.password
