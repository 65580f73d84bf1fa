//go:build linux && cgo

package driver

import (
	"fmt"
	"math/bits"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuslice/gpuslice/api"
)

// Card is one GPU at one moment.
type Card struct {
	Index       int
	UUID, Model string
	NUMA        int
	NVLink      []string
	// Physical is the total less the driver's reserve. It is 0 for unified memory.
	Physical api.MiB
	MIG      bool

	// Err is set if NVML fails for this GPU. The fields above are then the last known.
	Err         error
	Used        api.MiB
	Utilization api.Percent
	// Uncorrected counts uncorrectable ECC errors since the driver was loaded.
	Uncorrected uint64
	Processes   []Process
}

const mebibyte = 1 << 20

// Cards reads every GPU. One that fails is returned with its error.
func (d *Driver) Cards() ([]Card, error) {
	count, ret := d.lib.DeviceGetCount()
	if ret != nvml.SUCCESS {
		return nil, fmt.Errorf("NVML can't count the GPUs (%w): check that nvidia-smi works on the node", ret)
	}
	// A GPU that has fallen off the bus may drop out of the count. With none left, it is the
	// driver that has gone.
	for index := range d.known {
		if count > 0 {
			count = max(count, index+1)
		}
	}
	cards := make([]Card, count)
	for index := range cards {
		card := &cards[index]
		if known := d.known[index]; known != nil {
			*card = *known
		}
		card.Index = index
		if ret := d.read(card, count); ret != nvml.SUCCESS {
			card.Err = fmt.Errorf("NVML fails for it: %w", ret)
		}
	}
	return cards, nil
}

func (d *Driver) read(card *Card, count int) nvml.Return {
	device, ret := d.lib.DeviceGetHandleByIndex(card.Index)
	if ret != nvml.SUCCESS {
		return ret
	}
	uuid, ret := device.GetUUID()
	if ret != nvml.SUCCESS {
		return ret
	}
	if uuid != card.UUID {
		*card = Card{Index: card.Index, UUID: uuid}
		d.describe(card, device, count)
	}
	if ret := d.readMemory(card, device); ret != nvml.SUCCESS && ret != nvml.ERROR_NOT_SUPPORTED && !card.MIG {
		return ret
	}
	d.known[card.Index] = new(*card)

	if d.has("nvmlDeviceGetUtilizationRates") {
		if rates, ret := device.GetUtilizationRates(); ret == nvml.SUCCESS {
			card.Utilization = api.Percent(rates.Gpu)
		}
	}
	if d.has("nvmlDeviceGetTotalEccErrors") {
		if errs, ret := device.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC); ret == nvml.SUCCESS {
			card.Uncorrected = errs
		}
	}
	card.Processes = d.processes(card.Index, device)
	return nvml.SUCCESS
}

// describe reads what a GPU is. Most of it is optional, and many GPUs don't support it.
func (d *Driver) describe(card *Card, device nvml.Device, count int) {
	card.Model, _ = device.GetName()
	if d.has("nvmlDeviceGetMemoryAffinity") {
		if nodes, ret := device.GetMemoryAffinity(bits.UintSize, nvml.AFFINITY_SCOPE_NODE); ret == nvml.SUCCESS && nodes[0] != 0 {
			card.NUMA = bits.TrailingZeros(nodes[0])
		}
	}
	// Peer-to-peer status covers both direct links and NVSwitch.
	for index := 0; index < count && d.has("nvmlDeviceGetP2PStatus"); index++ {
		peer, ret := d.lib.DeviceGetHandleByIndex(index)
		if ret != nvml.SUCCESS || index == card.Index {
			continue
		}
		status, ret := device.GetP2PStatus(peer, nvml.P2P_CAPS_INDEX_NVLINK)
		if uuid, named := peer.GetUUID(); ret == nvml.SUCCESS && named == nvml.SUCCESS && status == nvml.P2P_STATUS_OK {
			card.NVLink = append(card.NVLink, uuid)
		}
	}
	if d.events != nil {
		_ = device.RegisterEvents(nvml.EventTypeXidCriticalError, d.events)
	}
}

func (d *Driver) readMemory(card *Card, device nvml.Device) nvml.Return {
	if d.has("nvmlDeviceGetMigMode") {
		mode, _, ret := device.GetMigMode()
		card.MIG = ret == nvml.SUCCESS && mode == nvml.DEVICE_MIG_ENABLE
	}
	if d.has("nvmlDeviceGetMemoryInfo_v2") {
		m, ret := device.GetMemoryInfo_v2()
		if ret == nvml.SUCCESS {
			card.Physical, card.Used = api.MiB((m.Total-m.Reserved)/mebibyte), api.MiB(m.Used/mebibyte)
		}
		return ret
	}
	// Drivers before 510 don't tell their reserve.
	m, ret := device.GetMemoryInfo()
	if ret == nvml.SUCCESS {
		card.Physical, card.Used = api.MiB(m.Total/mebibyte), api.MiB(m.Used/mebibyte)
	}
	return ret
}
