# Written by `make manifests`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/part-of: tfbridge
  name: modules.tfbridge.dev
spec:
  conversion:
    strategy: None
  group: tfbridge.dev
  names:
    kind: Module
    listKind: ModuleList
    plural: modules
    singular: module
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Synced")].reason
      name: Reason
      type: string
    - jsonPath: .status.kind
      name: Kind
      type: string
    - jsonPath: .status.revision
      name: Revision
      type: string
    - jsonPath: .status.instances
      name: Instances
      type: integer
    - jsonPath: .status.waiting
      name: Waiting
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Terraform module, offered as a kind.
        properties:
          spec:
            description: The module, and what of it its instances may set.
            nullable: true
            properties:
              expose:
                description: The variables that instances may set. All that are not fixed, if absent.
                items:
                  nullable: true
                  type: string
                nullable: true
                type: array
              files:
                additionalProperties:
                  nullable: true
                  type: string
                description: The module's files by their path, instead of a source.
                nullable: true
                type: object
              kind:
                description: The kind of its instances. The Module's name in CamelCase, if absent.
                nullable: true
                type: string
              providers:
                additionalProperties:
                  nullable: true
                  properties:
                    kind:
                      allOf:
                      - enum:
                        - ProviderConfig
                        - ClusterProviderConfig
                      description: One of ProviderConfig, ClusterProviderConfig. ProviderConfig if absent.
                      nullable: true
                      type: string
                    name:
                      description: '"default" if absent.'
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                description: The provider configs that no instance can choose, by aws or aws.west.
                nullable: true
                type: object
              rollout:
                allOf:
                - enum:
                  - Automatic
                  - Approve
                description: One of Automatic, Approve. With Automatic (the default), instances follow a new revision. With
                  Approve, one that changes anything waits at each instance.
                nullable: true
                type: string
              source:
                description: As in a module block. The sidecar's --allow-module must name it.
                nullable: true
                type: string
              variables:
                description: Values that are fixed here, and that no instance can set.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              version:
                description: The version of a registry's module, or a constraint. It is resolved once.
                nullable: true
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            default:
              observedGeneration: -1
            description: Whether the kind is served, and by which revisions.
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
              instances:
                description: How many instances it has.
                nullable: true
                type: integer
              kind:
                description: The kind that it serves.
                nullable: true
                type: string
              observedGeneration:
                description: The metadata.generation that this describes.
                nullable: true
                type: integer
              packages:
                description: What that revision pins.
                items:
                  nullable: true
                  properties:
                    digest:
                      nullable: true
                      type: string
                    source:
                      nullable: true
                      type: string
                    version:
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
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
              revision:
                description: The newest revision that loads. Instances follow it unless they pin another.
                nullable: true
                type: string
              revisions:
                description: The revisions that are kept, the newest first.
                items:
                  nullable: true
                  properties:
                    id:
                      nullable: true
                      type: string
                    instances:
                      description: How many instances have their children from it.
                      nullable: true
                      type: integer
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              types:
                description: By provider, the types that it switches on for the children of its instances.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              waiting:
                description: How many of them wait for an approval.
                nullable: true
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
