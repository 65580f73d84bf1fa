apiVersion: v2
name: gpuslice
description: Share NVIDIA GPUs between Kubernetes pods, by memory and compute
type: application
# A release sets both versions from its tag.
version: 0.0.0-dev
appVersion: dev
kubeVersion: ">=1.30.0-0"
