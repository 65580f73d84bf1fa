apiVersion: v1
kind: List
items:
  - kind: Node
    metadata:
      name: short
      annotations:
        hami.io/node-nvidia-register: "GPU-a,10,24000,100,NVIDIA-NVIDIA A10,0,true:GPU-b,10,24000,100,NVIDIA-NVIDIA A10,0,false:"
  - kind: Node
    metadata:
      name: long
      annotations:
        hami.io/node-nvidia-register: "GPU-c,10,48000,100,NVIDIA-NVIDIA L40S,0,true,3,hami-core:"
  - kind: Node
    metadata:
      name: json
      annotations:
        hami.io/node-nvidia-register: '[{"id":"GPU-d","count":10,"devmem":80000,"devcore":100,"type":"NVIDIA A100","health":true}]'
    status:
      allocatable: {cpu: "4", nvidia.com/gpu: "10"}
