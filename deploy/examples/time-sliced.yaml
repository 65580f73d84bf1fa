# Gets one GPU, with its memory divided by its slots.
apiVersion: v1
kind: Pod
metadata:
  name: time-sliced
spec:
  containers:
    - name: main
      image: lab.local/probe:1
      command: [sh, -c, "probe info; exec probe pause"]
      resources:
        limits:
          nvidia.com/gpu.shared: 1
