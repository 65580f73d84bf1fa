//go:build linux && cgo

package driver

import (
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// XID is a fault that the driver reported for a GPU.
type XID struct {
	UUID string
	Code uint64
}

// FatalXIDs returns the faults since the last call, less those that a program can cause.
func (d *Driver) FatalXIDs() []XID {
	applicationFaults := []uint64{13, 31, 43, 45, 68, 109}
	var fatal []XID
	// The bound keeps a storm of events from holding up everything else.
	for i := 0; i < 1000 && d.events != nil; i++ {
		event, ret := d.events.Wait(0)
		if ret != nvml.SUCCESS {
			break
		}
		if event.EventType != nvml.EventTypeXidCriticalError || slices.Contains(applicationFaults, event.EventData) {
			continue
		}
		// A GPU that can't give its UUID is lost, which Cards finds.
		if uuid, ret := event.Device.GetUUID(); ret == nvml.SUCCESS {
			fatal = append(fatal, XID{uuid, event.EventData})
		}
	}
	return fatal
}
