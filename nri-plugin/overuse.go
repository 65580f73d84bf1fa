//go:build linux && cgo

package nriplugin

import (
	"context"
	"fmt"
	"log/slog"
	"time"
)

// overuseWatch holds, for each slice that is above its grant, when its grace ends.
type overuseWatch map[sliceKey]time.Time

// checkOveruse is the backstop for anything that gets around the limiter. It goes by the booked
// amount, so a shrink that waits for usage to fall evicts nobody.
func (m *monitor) checkOveruse(ctx context.Context, o *offer, holdings []holding) {
	over := overuseWatch{}
	for _, h := range holdings {
		for _, s := range h.booked {
			key := sliceKey{h.id, s.UUID}
			used := o.usage.containers[key].memory
			if used <= s.Memory || s.Whole {
				continue
			}
			due, known := m.overuse[key]
			if !known {
				due = o.at.Add(m.config.OveruseGrace)
			}
			over[key] = due
			first := known && !o.at.Before(due) && m.warned.first(h.uid, "overuse "+h.id+s.UUID)
			if !first {
				continue
			}
			m.metrics.overuses.Inc()
			message := fmt.Sprintf("container %s has stayed above its grant, using %s of %s on %s: ask for more memory", h.container, used, s.Memory, s.UUID)
			if m.config.OnOveruse == OveruseEvict {
				message += "; the pod is being evicted"
				go m.evict(ctx, h, message)
			}
			m.warnPod(h.podID, "GPUMemoryOveruse", message)
		}
	}
	m.overuse = over
}

// evict fails the pod, as the kubelet does. Through the Eviction API, a tenant's own disruption
// budget could let it keep its neighbours' memory. The kubelet would take a minute to notice,
// unless a container ends.
func (p *plugin) evict(ctx context.Context, h holding, message string) {
	p.failPod(ctx, h.podID, "Evicted", message)
	if err := p.kill(ctx, h.id); err != nil && ctx.Err() == nil {
		slog.Warn("an evicted pod is left for the kubelet to stop", "pod", h.String(), "error", err)
	}
}
