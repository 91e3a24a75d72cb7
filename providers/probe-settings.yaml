# Dummy settings with which `compat` configures a provider that has no network, by the provider's name.
# They are written as in a ProviderConfig's forProvider. One that a release does not have is left out.
aws:
  region: us-east-1
  accessKey: probe
  secretKey: probe
  maxRetries: 1
  skipCredentialsValidation: true
  skipMetadataApiCheck: "true"
  skipRegionValidation: true
  skipRequestingAccountId: true
google: &google
  project: probe-project
  region: europe-west1
  zone: europe-west1-b
  accessToken: probe
  requestTimeout: 1s
google-beta: *google
kubernetes:
  host: https://probe.invalid
postgresql:
  host: probe.invalid
  username: probe
  password: probe
