#!/bin/sh
# The demo. It runs inside the lab: bin/lab run -- sh test/demo.sh
set -eu

say() { printf '\n== %s\n' "$*"; }
show() { printf '$ %s\n' "$*" && "$@"; }

# pod NAME ANNOTATIONS
pod() {
	echo "   $1: $2"
	kubectl apply --filename - >/dev/null <<-END
		{apiVersion: v1, kind: Pod, metadata: {name: $1, annotations: {$2}},
		 spec: {containers: [{name: main, image: "lab.local/probe:1", command: [probe, pause]}]}}
	END
}

say "The cluster is real. Its 2 GPUs of 80Gi are simulated."

say "Three pods ask for slices, with annotations alone"
pod notebook 'nvidia.com/gpumem: 4Gi, nvidia.com/gpucores: "30"'
pod inference 'nvidia.com/gpumem: 60Gi'
kubectl wait --for=condition=Ready --timeout=60s pod/notebook pod/inference >/dev/null
pod training 'nvidia.com/gpumem: 40Gi, nvidia.com/gpu: "2"'

say "The first two share a GPU, and each sees only its slice"
for name in notebook inference; do
	echo "In $name:"
	kubectl exec "$name" -- sh -c 'env | grep ^CUDA_ | sort; ls /dev/nvidia[0-9]*; probe info' | sed 's/^/   /'
done

say "The limit holds"
show kubectl exec notebook -- probe alloc 3000
if show kubectl exec notebook -- probe alloc 3000 3000; then
	echo "the second allocation should have failed" >&2
	exit 1
fi

say "The third pod doesn't fit, and says why"
kubectl wait --for=condition=PodScheduled=False --timeout=30s pod/training >/dev/null
kubectl get pod training --output jsonpath='{.status.conditions[0].reason}: {.status.conditions[0].message}{"\n"}'
show gpuslice explain training

say "Who holds what"
show gpuslice status

say "A running slice shrinks, and the waiting pod takes the room"
show kubectl annotate --overwrite pod inference nvidia.com/gpumem=30Gi
kubectl wait --for=condition=Ready --timeout=60s pod/training >/dev/null
show gpuslice status

say "Tearing down. To look around yourself: bin/lab up, then bin/lab exec -- bash"
