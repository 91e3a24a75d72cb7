image:
  # Required: no image is published. `make image` builds one.
  repository: ""
  # Default: the chart's appVersion. A digest wins over a tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Every provider that has CRDs in the cluster. The controller gets rights on the group NAME.tfbridge.dev of each.
providers: {}
#  aws:
#    # The spec of the Provider object. Leave it out if you apply that object yourself.
#    spec: {source: hashicorp/aws, version: 6.46.0, resources: ["aws_s3_*", aws_iam_role]}
#    # The plurals that the built-in view, edit and admin roles gain.
#    userResources: [s3buckets, iamroles]
#    # Whether the controller may create and delete its resources, as the children of Modules' instances. Default: true.
#    children: true

modules:
  # The sources that Modules may fetch, such as "terraform-aws-modules/*". Default: none, which leaves Modules with files.
  allowSources: []
  # The plurals of the Modules' kinds that the role `instances` allows, and that the built-in view, edit and admin roles gain.
  userResources: []

# Provider binaries, besides those in the image.
plugins:
  # The sources that the sidecar may fetch when they are missing, such as hashicorp/aws or "hashicorp/*". Default: none.
  allowSources: []
  # Images from `tfbridge provider image`. Each runs as an init container, and copies its providers into /plugins.
  images: []
  # Any volume source, such as one of those images. It is mounted at /plugins. Default: an empty folder.
  volume: {}
  # Run first, with /plugins writable and the chart's security context.
  initContainers: []

# Where the records and Leases are kept. It must exist. Default: the release's namespace.
stateNamespace: ""
# Encrypts the records. Only the controller gets the keys.
encryption:
  # A Secret in the release's namespace. Each entry is a key: 32 bytes in base64.
  secretName: ""
  # The names of its entries. The first writes, and all read.
  keys: []
  # The keys only read. For the first step of turning encryption on or off.
  writePlain: false
# The namespaces that are served, and the only ones in which the controller gets rights. Default: all.
watchNamespaces: []
# Pods of each shard. One works and the others stand by.
replicas: 1
# One Deployment each. Every object must belong to exactly one. Default: a single Deployment for everything.
shards: []
#  - {name: prod, watchNamespaces: [shop, billing], replicas: 2}
#  - {name: rest, watchNamespaces: [sandbox], watchLabel: "tier!=manual"}

# Longer than your slowest create. A pod with no running change stops at once.
terminationGracePeriodSeconds: 3600

log:
  format: json
  level: info

controller:
  port: 8080
  extraArgs: []
  env: []
  volumeMounts: []
  resources:
    requests: {cpu: 50m, memory: 128Mi, ephemeral-storage: 64Mi}

# Runs the providers, so cloud credentials go here. A provider sees a variable only if its passEnv names it.
sidecar:
  port: 8081
  extraArgs: []
  env: []
  envFrom: []
  volumeMounts: []
  # No memory limit: a sidecar that is killed during a create loses its result. Bound it with --max-providers.
  resources:
    # The storage is for copied and fetched providers, schemas and modules. aws alone takes close to 1Gi.
    requests: {cpu: 200m, memory: 1Gi, ephemeral-storage: 2Gi}

# For the volumeMounts above.
volumes: []

serviceAccount:
  create: true
  # Default: the release's name.
  name: ""
  annotations: {}

rbac:
  # Refuses the controller's writes to CRDs outside tfbridge.dev, which RBAC cannot express.
  crdPolicy: true
  # Lets the controller create and delete only children of instances, and no provider configs, which RBAC cannot express.
  childPolicy: true
  # Adds all userResources to the built-in view, edit and admin roles.
  aggregate: true
  # `kubectl get tfbridge` lists only the userResources, which tenants may read, and `kubectl get tfbridge-all` every kind.
  # Default: true if there are modules.userResources.
  tenantCategory: null

# Admission policies for those who write resources and instances.
policies:
  # Approving a plan, or doing away with the need to, takes the verb `approve`. The role `approve` has it.
  approval: false
  # Refuses to delete an object that has tfbridge.dev/prevent-destroy.
  preventDestroy: false

# One for each shard. A drain then takes one replica at a time, and is never blocked by a shard that has only one.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

networkPolicy:
  enabled: false
  # The peers that may reach the metrics. Default: none. The kubelet's probes need no rule.
  metricsFrom: []
  # Egress rules. They must allow DNS, the API server, the clouds and what is fetched. Default: all egress is allowed.
  egress: []

# Scrapes both containers. It needs the Prometheus Operator.
podMonitor:
  enabled: false
  # Those by which your Prometheus selects PodMonitors.
  labels: {}
  # Default: that of your Prometheus.
  interval: ""

podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
