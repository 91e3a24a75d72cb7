apiVersion: v2
name: tfbridge
description: Drives unmodified Terraform providers from Kubernetes custom resources
type: application
version: 0.2.0
appVersion: 0.2.0
# Native sidecars and ValidatingAdmissionPolicy.
kubeVersion: ">=1.30.0-0"
