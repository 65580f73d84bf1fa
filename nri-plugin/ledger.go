//go:build linux && cgo

package nriplugin

import (
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuslice/gpuslice/api"
)

// ledger is the node's own record of live containers with slices: the last defence against
// overbooking. It is rebuilt from the runtime at every connect.
//
// Invariant: a container is added, or a grant raised, only if every GPU that it is on still
// holds all of its slices.
type ledger map[types.UID]*livePod

type livePod struct {
	podID
	grant api.Grant
	// containers maps names to IDs. The kubelet never runs two containers of one name in a pod.
	containers map[string]string
}

type podID struct {
	namespace, name string
	uid             types.UID
}

func (p podID) String() string { return p.namespace + "/" + p.name }

// holding is one container's slices.
type holding struct {
	podID
	container, id string
	// slices is the limit in force, and booked what counts against the GPUs.
	slices, booked []api.Slice
}

func (l ledger) add(pod podID, grant api.Grant, container, id string) {
	if l[pod.uid] == nil {
		l[pod.uid] = &livePod{podID: pod, containers: map[string]string{}}
	}
	l[pod.uid].grant = grant
	l[pod.uid].containers[container] = id
}

// remove needs only the ID: the runtime may have forgotten the pod by then.
func (l ledger) remove(id string) bool {
	for uid, p := range l {
		for name, have := range p.containers {
			if have != id {
				continue
			}
			if delete(p.containers, name); len(p.containers) == 0 {
				delete(l, uid)
			}
			return true
		}
	}
	return false
}

func (l ledger) holdings() []holding {
	var all []holding
	for _, p := range l {
		for name, id := range p.containers {
			all = append(all, holding{p.podID, name, id, p.grant.Containers[name], p.grant.Booked(name)})
		}
	}
	return all
}

// usage sums the slices on a GPU, except those for which skip is true.
func (l ledger) usage(uuid string, skip func(uid types.UID, container string) bool) api.Usage {
	var sum api.Usage
	for uid, p := range l {
		for name := range p.containers {
			for _, s := range p.grant.Booked(name) {
				if s.UUID == uuid && (skip == nil || !skip(uid, name)) {
					sum = sum.Plus(s.Usage())
				}
			}
		}
	}
	return sum
}

// overfillError says that a slice has no room on the node.
type overfillError struct {
	gpu   api.GPU
	slice api.Slice
	used  api.Usage
}

func (e *overfillError) Error() string {
	return fmt.Sprintf("its slice of %s and %d cores would overfill %s, where running containers hold %s of %s, %d of 100 cores and %d of %d slots: "+
		"it starts when they stop; if none is stopping, something other than the scheduler wrote a grant",
		e.slice.Memory, e.slice.Cores, e.gpu.UUID, e.used.Memory, e.gpu.Memory, e.used.Cores, e.used.Slots, e.gpu.Slots)
}

// admits checks some slices against the GPUs, in place of the containers that skip names.
func (l ledger) admits(gpus map[string]api.GPU, slices []api.Slice, skip func(types.UID, string) bool) error {
	adding := map[string]api.Usage{}
	for _, s := range slices {
		gpu, ok := gpus[s.UUID]
		if !ok {
			return fmt.Errorf("its GPU %s is not offered by this node: run gpuslice doctor there, or delete the pod to have it placed again", s.UUID)
		}
		if s.Memory > gpu.Physical {
			return fmt.Errorf("its slice of %s is larger than %s (%s): delete the pod to have it placed again", s.Memory, s.UUID, gpu.Physical)
		}
		used := l.usage(s.UUID, skip).Plus(adding[s.UUID])
		if !gpu.Holds(used.Plus(s.Usage())) {
			return &overfillError{gpu, s, used}
		}
		adding[s.UUID] = adding[s.UUID].Plus(s.Usage())
	}
	return nil
}
