//go:build linux && cgo

package nriplugin

import (
	"fmt"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/internal/kube"
)

// settleTime is how long a new limit stands before usage is compared with it. The limiter
// rereads its file every 100 ms, and an allocation may be under way.
const settleTime = 500 * time.Millisecond

// resize applies the grants that the scheduler has raised to a new generation, confirms those
// whose usage fits, and returns the acknowledgement. correctLimits then writes the limits files.
func (m *monitor) resize(o *offer, holdings []holding) api.Resized {
	resized := api.Resized{Pods: map[types.UID]int64{}}
	wanted := map[types.UID]bool{}
	for _, h := range holdings {
		wanted[h.uid] = true
	}
	for _, pod := range m.cluster.boundPods() {
		wanted[pod.UID] = true
		grant, id := grantOfPod(pod), idOfPod(pod)
		if grant.Generation == 0 {
			continue
		}
		stored := m.hooks.stored(pod.UID)
		var err error
		switch {
		case stored.grant.Generation < grant.Generation:
			if err = m.hooks.store(grant); err == nil {
				time.AfterFunc(settleTime, m.probeDue.fire)
			}
		case stored.grant.Previous == nil:
		case o.at.Sub(stored.at) >= settleTime:
			if err = m.usageFits(o, holdings, stored.grant); err == nil {
				stored.grant.Previous = nil
				if err = m.hooks.store(stored.grant); err == nil {
					offerTo(m.events, kube.Event{About: kube.PodRef(id.namespace, id.name, id.uid), Reason: "Resized", Message: "The node has applied the new slice"})
				}
			}
		}
		if err != nil && m.warned.first(pod.UID, fmt.Sprint("resize ", grant.Generation)) {
			m.warnPod(id, "ResizePending", "the resize is waiting: "+err.Error())
		}
		if now := m.hooks.stored(pod.UID).grant; now.Generation > 0 && now.Previous == nil {
			resized.Pods[pod.UID] = now.Generation
		}
	}
	if m.cluster.synced() {
		m.hooks.forgetResized(func(uid types.UID) bool { return !wanted[uid] })
	}
	return resized
}

// usageFits needs each container's limits file to say the new limit already.
func (m *monitor) usageFits(o *offer, holdings []holding, grant api.Grant) error {
	store := m.config.store()
	for _, h := range holdings {
		if h.uid != grant.PodUID {
			continue
		}
		if !store.Enforces(h.id, grant.Containers[h.container]) && store.Has(h.id) {
			return fmt.Errorf("container %s has a limiter that can't be changed while it runs: restart it", h.container)
		}
		for i, s := range grant.Containers[h.container] {
			used := o.usage.containers[sliceKey{h.id, s.UUID}].memory
			// Where NVML has no figure, as with unified memory, the limiter's is all there is.
			if charged, _ := store.Charged(h.id, s.UUID); used == 0 && !o.measures(s.UUID) {
				used = charged
			}
			if used > s.Memory && s.Memory < grant.Booked(h.container)[i].Memory {
				return fmt.Errorf("container %s uses %s on %s, and can allocate no more until it is below %s: free some memory", h.container, used, s.UUID, s.Memory)
			}
		}
	}
	return nil
}

// measures reports whether NVML told this probe about a GPU's memory.
func (o *offer) measures(uuid string) bool {
	for _, c := range o.cards {
		if c.UUID == uuid {
			return c.Err == nil && c.Physical > 0
		}
	}
	return false
}

func (h *hooks) stored(uid types.UID) storedGrant {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.resized.grants[uid]
}

// store puts a grant in force if the GPUs have room for it. The disk comes between the ledger
// and the acknowledgement, outside the lock, since a hook can't wait for it.
func (h *hooks) store(grant api.Grant) error {
	h.mu.Lock()
	before, pod := h.resized.grants[grant.PodUID], h.live.pods[grant.PodUID]
	if pod != nil && grant.Generation > pod.grant.Generation {
		resized := livePod{grant: grant, containers: pod.containers}
		if err := h.live.admits(h.gpus, resized.booked(), pod.booked()); err != nil {
			h.mu.Unlock()
			return err
		}
	}
	if pod != nil {
		h.live.change(pod, func() { pod.grant = grant })
	}
	h.resized.grants[grant.PodUID] = storedGrant{grant: grant, at: time.Now()}
	h.mu.Unlock()

	err := h.resized.write(grant)
	if err != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.resized.grants[grant.PodUID] = before
	}
	return err
}

func (h *hooks) forgetResized(gone func(types.UID) bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for uid := range h.resized.grants {
		if gone(uid) {
			if err := h.resized.remove(uid); err != nil {
				slog.Warn("can't remove an ended pod's grant", "error", err)
			}
		}
	}
}
