//go:build linux && cgo

package nriplugin

import (
	"cmp"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuslice/gpuslice/api"
)

// ledger is the node's own record of live containers with slices: the last defence against
// overbooking. It is rebuilt from the runtime at every connect.
//
// Invariant: a container is added, or a grant raised, only if every GPU that it is on still
// holds all of its slices.
type ledger struct {
	pods map[types.UID]*livePod
	// owners finds a container's pod by its ID.
	owners map[string]*livePod
	// used sums the booked slices, by UUID.
	used map[string]api.Usage
}

func newLedger() ledger {
	return ledger{map[types.UID]*livePod{}, map[string]*livePod{}, map[string]api.Usage{}}
}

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

// change keeps the sums true across an edit of one pod.
func (l ledger) change(p *livePod, edit func()) {
	count := func(op func(api.Usage, api.Usage) api.Usage) {
		for _, s := range p.booked() {
			l.used[s.UUID] = op(l.used[s.UUID], s.Usage())
		}
	}
	count(api.Usage.Minus)
	edit()
	count(api.Usage.Plus)
	if l.pods[p.uid] = p; len(p.containers) == 0 {
		delete(l.pods, p.uid)
	}
}

// booked returns the slices of the pod's live containers. A nil pod has none.
func (p *livePod) booked() (slices []api.Slice) {
	if p != nil {
		for name := range p.containers {
			slices = append(slices, p.grant.Booked(name)...)
		}
	}
	return slices
}

func (l ledger) add(pod podID, grant api.Grant, container, id string) {
	p := cmp.Or(l.pods[pod.uid], &livePod{podID: pod, containers: map[string]string{}})
	l.change(p, func() {
		delete(l.owners, p.containers[container])
		p.grant, p.containers[container], l.owners[id] = grant, id, p
	})
}

// remove needs only the ID: the runtime may have forgotten the pod by then.
func (l ledger) remove(id string) {
	if p := l.owners[id]; p != nil {
		delete(l.owners, id)
		l.change(p, func() { maps.DeleteFunc(p.containers, func(_, have string) bool { return have == id }) })
	}
}

func (l ledger) holdings() []holding {
	var all []holding
	for _, p := range l.pods {
		for name, id := range p.containers {
			all = append(all, holding{p.podID, name, id, p.grant.Containers[name], p.grant.Booked(name)})
		}
	}
	return all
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

// admits checks some slices against the GPUs, in place of some that are booked.
func (l ledger) admits(gpus map[string]api.GPU, slices, replaced []api.Slice) error {
	adding := map[string]api.Usage{}
	for _, s := range replaced {
		adding[s.UUID] = adding[s.UUID].Minus(s.Usage())
	}
	for _, s := range slices {
		gpu, ok := gpus[s.UUID]
		if !ok {
			return fmt.Errorf("its GPU %s is not offered by this node: run gpuslice doctor there, or delete the pod to have it placed again", s.UUID)
		}
		if s.Memory > gpu.Physical {
			return fmt.Errorf("its slice of %s is larger than %s (%s): delete the pod to have it placed again", s.Memory, s.UUID, gpu.Physical)
		}
		used := l.used[s.UUID].Plus(adding[s.UUID])
		if !gpu.Holds(used.Plus(s.Usage())) {
			return &overfillError{gpu, s, used}
		}
		adding[s.UUID] = adding[s.UUID].Plus(s.Usage())
	}
	return nil
}
