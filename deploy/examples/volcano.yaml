# Gets one GPU, 3000 MiB and 50 cores at gpuMemoryFactor 10. It needs volcano in schedulerNames.
apiVersion: v1
kind: Pod
metadata:
  name: volcano
spec:
  schedulerName: volcano
  containers:
    - name: main
      image: lab.local/probe:1
      command: [sh, -c, "probe info; exec probe pause"]
      resources:
        limits:
          volcano.sh/vgpu-number: 1
          volcano.sh/vgpu-memory: 300
          volcano.sh/vgpu-cores: 50
