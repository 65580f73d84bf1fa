# Gets one GPU, 4096 MiB and 30 cores.
apiVersion: v1
kind: Pod
metadata:
  name: annotated
  annotations:
    nvidia.com/gpumem: 4Gi
    nvidia.com/gpucores: "30"
spec:
  schedulerName: gpuslice
  containers:
    - name: main
      image: lab.local/probe:1
      command: [sh, -c, "probe info; exec probe pause"]
