apiVersion: apps/v1
kind: Deployment
metadata:
  name: serve
spec:
  replicas: 3
  template:
    metadata:
      annotations: {nvidia.com/gpumem: 20Gi}
    spec:
      containers: [{name: main, resources: {limits: {cpu: 2}}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: train, namespace: team-a}
spec:
  parallelism: 4
  completions: 2
  template:
    metadata:
      annotations: {nvidia.com/use-gputype: A10}
    spec:
      containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]
