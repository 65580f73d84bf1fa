#!/bin/sh
# Usage: manifest.sh [FLAGS OF HELM]
# Prints the chart as one plain manifest. It can't know what a cluster serves, so it leaves out
# the routing policy: add --set admission.mutate=true for Kubernetes 1.36 or later.
set -eu
printf 'apiVersion: v1\nkind: Namespace\nmetadata:\n  name: gpuslice\n'
helm template gpuslice "$(dirname "$0")/chart" --namespace gpuslice --kube-version 1.30.0 --no-hooks --set admission.mutate=false "$@"
