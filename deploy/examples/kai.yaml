# Gets one GPU and a quarter of its memory. It needs kai-scheduler in schedulerNames.
apiVersion: v1
kind: Pod
metadata:
  name: kai
  annotations:
    gpu-fraction: "0.25"
spec:
  schedulerName: kai-scheduler
  containers:
    - name: main
      image: lab.local/probe:1
      command: [sh, -c, "probe info; exec probe pause"]
