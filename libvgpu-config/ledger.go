package libvgpuconfig

import (
	"encoding/binary"
	"hash/fnv"
	"os"

	"github.com/gpuslice/gpuslice/api"
)

// Version 1 of the layout in libvgpu/ledger.c. Everything is a 64-bit word.
const (
	ledgerVersion = 1
	ledgerGPUs    = 64
	ledgerSlots   = 1024
	word          = 8
	keysOffset    = 64
	slotsOffset   = 4096
	mebibyte      = 1 << 20
)

// Charged returns what the built-in limiter counts against a container on a GPU, and false if
// it keeps no accounts there. Processes that have died unnoticed still count.
//
// The container can write the file, so it is read with bounds and never mapped.
func (s Store) Charged(id, uuid string) (api.MiB, bool) {
	f, err := os.Open(s.path(id, "ledger"))
	if err != nil {
		return 0, false
	}
	defer f.Close()
	header := make([]byte, keysOffset+ledgerGPUs*word)
	if _, err := f.ReadAt(header, 0); err != nil {
		return 0, true // No process has used CUDA yet.
	}
	at := func(b []byte, offset int) uint64 { return binary.NativeEndian.Uint64(b[offset:]) }
	if at(header, 0) != ledgerVersion {
		return 0, false
	}
	key := fnv.New64a()
	key.Write([]byte(uuid))
	for gpu := range ledgerGPUs {
		if at(header, keysOffset+gpu*word) != key.Sum64() {
			continue
		}
		slots := make([]byte, min(at(header, word), ledgerSlots)*ledgerGPUs*word)
		_, _ = f.ReadAt(slots, slotsOffset) // A short file reads as zeros.
		var bytes uint64
		for offset := gpu * word; offset < len(slots); offset += ledgerGPUs * word {
			bytes += min(at(slots, offset), 1<<50)
		}
		return api.MiB((bytes + mebibyte - 1) / mebibyte), true
	}
	return 0, true
}
