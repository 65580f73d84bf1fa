#!/bin/sh
# The hardware checks. They need a driver and an idle first GPU with 8 GiB, and use PyTorch if it
# is there. HAMI_CORE may name HAMi-core's libvgpu.so, to compare its time share.
set -u
cd "$(dirname "$0")" || exit 1
export CUDA_DEVICE_ORDER=PCI_BUS_ID
work=$(mktemp -d) failed=0
trap 'rm -rf "$work"' EXIT

verdict() {
	if [ "$1" -eq 0 ]; then echo "ok    $2"; else echo "FAIL  $2" && failed=1; fi
}

# limited CORES COMMAND... runs it in a container's worth of accounts.
limited() {
	cores=$1 && shift
	env LD_PRELOAD="${library:-$PWD/libvgpu.so}" CUDA_DEVICE_MEMORY_LIMIT=4096m CUDA_DEVICE_SM_LIMIT="$cores" \
		CUDA_DEVICE_MEMORY_SHARED_CACHE="$(mktemp -u -p "$work")" timeout 300 "$@"
}

./node.test -test.v -test.run Hardware
verdict $? "NVML discovery and CDI generation"
./probe info || exit 1

result=$(tr -cs 'A-Za-z0-9_' '\n' <functions.h | grep '^cu' | limited 0 ./sweep init)
verdict $? "1. lookups equal exports after cuInit: $result"
limited 0 ./probe alloc 3000 3000 >/dev/null 2>&1
verdict $(($? != 2)) "   a slice of 4096 MiB refuses 3000 twice"

if python3 -c 'import torch' 2>/dev/null; then
	for allocator in backend:native expandable_segments:True backend:cudaMallocAsync; do
		limited 50 env PYTORCH_CUDA_ALLOC_CONF=$allocator python3 torch_checks.py
		verdict $? "2, 4. cudart, cuBLAS, cuDNN, NCCL, the limit and graph capture, with $allocator"
	done
else
	echo "skip  2, 4. there is no PyTorch"
fi

driver=$(./hardware sizes) ledger=$(limited 0 ./hardware sizes)
echo "$driver $ledger" | awk 'NF != 10 { exit 1 } { for (i = 2; i <= 5; i++) if (($i - $(i + 5)) ^ 2 > (8 + $i / 10) ^ 2) exit 1 }'
verdict $? "3. MiB for a context, then 100 x 1000 B, 1 MiB, 1 MiB + 1 B, 5 MiB: NVML $driver; ledger $ledger"

shares() {
	alone=$(limited 30 ./hardware work)
	limited 70 ./hardware work >"$work/70" &
	beside=$(limited 30 ./hardware work)
	wait
	echo "$full $alone $beside $(cat "$work/70")" | awk '$1 + 0 > 0 { printf "%.0f %.0f %.0f", 100 * $2 / $1, 100 * $3 / $1, 100 * $4 / $1 }'
}
full=$(./hardware work)
result=$(shares)
echo "$result" | awk '{ exit !(($1 - 30) ^ 2 <= 25 && ($2 - 30) ^ 2 <= 100 && ($3 - 70) ^ 2 <= 100) }'
verdict $? "5. percent of full speed at 30 alone, then at 30 beside 70: $result"
if [ -n "${HAMI_CORE:-}" ]; then
	echo "      HAMi-core: $(library=$HAMI_CORE && shares)"
fi

result=$(./hardware killed)
verdict $? "6. ms that the driver holds a killed process's memory: $result"
exit $failed
