name: a disk grows in place and is replaced to shrink
provider: google
kind: ComputeDisk
steps:
  - spec: {forProvider: {name: scenario-data, zone: europe-west1-b, size: 10}}
    expect: {action: Create, atProvider: {id: projects/demo/zones/europe-west1-b/disks/scenario-data}}
  - spec: {forProvider: {name: scenario-data, zone: europe-west1-b, size: 20}}
    expect: {action: Update, fields: [size]}
  - spec: {forProvider: {name: scenario-data, zone: europe-west1-b, size: 15}}
    expect: {action: Replace, fields: [size]}
---
name: ranges that GKE chose do not conflict, and those that the spec sets do
provider: google
kind: ContainerCluster
import: {ignore: [deletionProtection]}
steps:
  - spec: {forProvider: {name: scenario-main, location: europe-west1, initialNodeCount: 1, deletionProtection: false}}
    expect: {action: Create, atProvider: {clusterIpv4Cidr: 10.4.0.0/14}}
  - expect: {action: None}
  - spec:
      forProvider:
        name: scenario-main
        location: europe-west1
        initialNodeCount: 1
        deletionProtection: false
        clusterIpv4Cidr: 10.4.0.0/14
        ipAllocationPolicy: {}
    expect: {problems: [{reason: Conflict, field: clusterIpv4Cidr}, {reason: Conflict, field: ipAllocationPolicy}]}
