# Gets two GPUs with 8000 MiB and 20 cores on each, for the container main alone.
apiVersion: v1
kind: Pod
metadata:
  name: hami
spec:
  containers:
    - name: proxy
      image: lab.local/probe:1
      command: [probe, pause]
    - name: main
      image: lab.local/probe:1
      command: [sh, -c, "probe info; exec probe pause"]
      resources:
        limits:
          nvidia.com/gpu: 2
          nvidia.com/gpumem: 8k
          nvidia.com/gpucores: 20
