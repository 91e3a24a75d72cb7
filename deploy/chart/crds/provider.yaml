# Written by `make manifests`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/part-of: tfbridge
  name: providers.tfbridge.dev
spec:
  conversion:
    strategy: None
  group: tfbridge.dev
  names:
    kind: Provider
    listKind: ProviderList
    plural: providers
    singular: provider
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Synced")].reason
      name: Reason
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.kinds
      name: Kinds
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Terraform provider, and those of its resource types that this cluster serves.
        properties:
          spec:
            description: Which binary to run, and what of it to offer.
            nullable: true
            properties:
              dataSources:
                description: The data sources that inputs may read. * and ? are wildcards.
                items:
                  nullable: true
                  type: string
                nullable: true
                type: array
              ephemeralResources:
                description: The ephemeral resources that inputs may open. * and ? are wildcards.
                items:
                  nullable: true
                  type: string
                nullable: true
                type: array
              passEnv:
                description: The sidecar's environment variables that are seen under a ClusterProviderConfig.
                items:
                  nullable: true
                  type: string
                nullable: true
                type: array
              resources:
                description: The resource types that get CRDs. * and ? are wildcards, as in aws_s3_*.
                items:
                  nullable: true
                  type: string
                nullable: true
                type: array
              source:
                description: '[HOST/]NAMESPACE/NAME, such as hashicorp/aws. Without a host, any host matches.'
                nullable: true
                type: string
              version:
                description: The version, or a constraint such as ~> 6.46. Without it, the newest there is.
                nullable: true
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            default:
              observedGeneration: -1
            description: Whether the provider can be used.
            nullable: true
            properties:
              conditions:
                description: 'Ready: it exists and can be used. Synced: it matches the spec. Reconciling is present while
                  work goes on, and Stalled while only a person can help.'
                items:
                  nullable: true
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      nullable: true
                      type: string
                    message:
                      description: Why, for people.
                      nullable: true
                      type: string
                    observedGeneration:
                      description: The metadata.generation that this describes.
                      nullable: true
                      type: integer
                    reason:
                      description: Why, in one word.
                      nullable: true
                      type: string
                    status:
                      description: True or False.
                      nullable: true
                      type: string
                    type:
                      description: Ready, Synced, Reconciling or Stalled.
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              kinds:
                description: How many resource types have a CRD.
                nullable: true
                type: integer
              observedGeneration:
                description: The metadata.generation that this describes.
                nullable: true
                type: integer
              problems:
                description: Every mistake and failure that was found.
                items:
                  nullable: true
                  properties:
                    address:
                      description: 'In the status of an instance: the child that has it.'
                      nullable: true
                      type: string
                    field:
                      description: Its path in the manifest, if it has one.
                      nullable: true
                      type: string
                    hint:
                      description: What to do about it.
                      nullable: true
                      type: string
                    message:
                      description: What is wrong.
                      nullable: true
                      type: string
                    reason:
                      description: What sort of problem it is, such as UnknownField or ProviderError.
                      nullable: true
                      type: string
                    severity:
                      description: Error or Warning.
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              version:
                description: The version of the binary that was found.
                nullable: true
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
