//go:build linux && cgo

package nriplugin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuslice/gpuslice/api"
)

// failOverbooked looks into each container that was refused for lack of room. Mostly the room is
// held by a force-deleted pod that is still stopping, and the kubelet's retry will do. If it is
// held by pods that are staying, no retry will, and the latecomer is failed.
func (p *plugin) failOverbooked(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case refused := <-p.overfills:
			if err := p.overbooked(ctx, refused); err != nil {
				message := "container " + refused.container + " can't start: " + err.Error()
				p.warnPod(refused.podID, "GPUOverbooked", message)
				p.failPod(ctx, refused.podID, "GPUOverbooked", message)
			}
		}
	}
}

// overbooked returns nil where there is any doubt. It asks the API server, not the informer,
// which may not have heard of a deletion yet.
func (p *plugin) overbooked(ctx context.Context, refused holding) error {
	staying := map[types.UID]bool{}
	for _, h := range append(p.hooks.holdings(), refused) {
		shares := slices.ContainsFunc(h.booked, func(a api.Slice) bool {
			return slices.ContainsFunc(refused.booked, func(b api.Slice) bool { return a.UUID == b.UUID })
		})
		if _, asked := staying[h.uid]; asked || !shares {
			continue
		}
		pod, err := p.livePod(ctx, h.podID)
		if err != nil {
			return nil
		}
		staying[h.uid] = pod != nil && !finished(pod) && pod.DeletionTimestamp == nil
	}
	if !staying[refused.uid] {
		return nil
	}
	h := p.hooks
	h.mu.Lock()
	defer h.mu.Unlock()
	var leaving []api.Slice
	for uid, pod := range h.live.pods {
		// The pod's own init container may be only about to be reported as ended.
		if !staying[uid] || uid == refused.uid {
			leaving = append(leaving, pod.booked()...)
		}
	}
	err := h.live.admits(h.gpus, refused.booked, leaving)
	if overfill, ok := errors.AsType[*overfillError](err); ok {
		return fmt.Errorf("%s is overbooked, with %s of %s held by pods that are staying, so this pod is failed for its controller to replace", overfill.gpu.UUID, overfill.used.Memory, overfill.gpu.Memory)
	}
	return nil
}
