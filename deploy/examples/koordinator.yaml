# Gets four distinct GPUs with 40960 MiB on each. It needs koord-scheduler in schedulerNames.
apiVersion: v1
kind: Pod
metadata:
  name: koordinator
spec:
  schedulerName: koord-scheduler
  containers:
    - name: main
      image: lab.local/probe:1
      command: [sh, -c, "probe info; exec probe pause"]
      resources:
        limits:
          koordinator.sh/gpu.shared: 4
          koordinator.sh/gpu-memory: 160Gi
