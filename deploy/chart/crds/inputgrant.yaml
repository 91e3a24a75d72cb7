# Written by `make manifests`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/part-of: tfbridge
  name: inputgrants.tfbridge.dev
spec:
  conversion:
    strategy: None
  group: tfbridge.dev
  names:
    kind: InputGrant
    listKind: InputGrantList
    plural: inputgrants
    singular: inputgrant
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Synced")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Lets other namespaces read resources and instances of this one as inputs.
        properties:
          spec:
            description: What of this namespace is shared, and with whom.
            nullable: true
            properties:
              namespaceSelector:
                description: Required. The namespaces that may read. {} selects all of them.
                nullable: true
                properties:
                  matchExpressions:
                    description: Tests that its labels must all pass.
                    items:
                      nullable: true
                      properties:
                        key:
                          description: Required. The label.
                          nullable: true
                          type: string
                        operator:
                          allOf:
                          - enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                          description: One of In, NotIn, Exists, DoesNotExist. Required. How to test it.
                          nullable: true
                          type: string
                        values:
                          description: The values, for In and NotIn.
                          items:
                            nullable: true
                            type: string
                          nullable: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    nullable: true
                    type: array
                  matchLabels:
                    additionalProperties:
                      nullable: true
                      type: string
                    description: Labels that the namespace must have.
                    nullable: true
                    type: object
                type: object
                x-kubernetes-preserve-unknown-fields: true
              resources:
                description: What their inputs may name. Secret fields are never shared.
                items:
                  nullable: true
                  properties:
                    apiVersion:
                      description: Required. Such as aws.tfbridge.dev/v1alpha1.
                      nullable: true
                      type: string
                    kind:
                      description: Required. That of a managed resource, or of a Module's instances.
                      nullable: true
                      type: string
                    name:
                      description: All of the kind, if absent.
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            default:
              observedGeneration: -1
            description: Whether the spec is valid. If it is not, it shares nothing.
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
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
