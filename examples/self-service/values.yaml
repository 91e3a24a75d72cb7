# Self-service for three teams. Each writes one Application, and gets a bucket, queues, a role, a database with its
# user, and one Secret with all that its pods need. No team has rights on any kind of a provider.
#
# The platform team installs the chart with these values, and gives it two logins:
#
#   helm install tfbridge deploy/chart -n tfbridge --create-namespace --set image.repository="$REPOSITORY" \
#     -f examples/self-service/values.yaml
#   kubectl create secret generic aws-keys -n tfbridge --from-literal=id=… --from-literal=secret=…
#   kubectl create secret generic postgres-admin -n tfbridge \
#     --from-literal=host=… --from-literal=port=5432 --from-literal=username=… --from-literal=password=…
#
# It sets the variables in platform/application.yaml, and applies that folder once the Providers are ready:
#
#   kubectl wait providers.tfbridge.dev --all --for=condition=Ready --timeout=5m
#   kubectl apply -f examples/self-service/platform
#   kubectl wait modules.tfbridge.dev/application --for=condition=Ready
#
# Then each team applies its own file:
#
#   kubectl apply -f examples/self-service/teams/shop.yaml

# They list no resources, since a Module switches on the types that it uses.
providers:
  aws:
    spec: {source: hashicorp/aws, version: 6.46.0}
  postgresql:
    spec: {source: cyrilgdn/postgresql, version: 1.26.0}
  random:
    spec: {source: hashicorp/random, version: 3.9.0}
plugins:
  allowSources: [hashicorp/aws, hashicorp/random, cyrilgdn/postgresql]
modules:
  userResources: [applications]
