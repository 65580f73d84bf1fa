package scheduler

import (
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/internal/kube"
)

// liveness times the plugins' Leases by our own clock, by node. A node's clock may be wrong.
type liveness map[string]*heartbeat

type heartbeat struct {
	renewTime time.Time
	// deadline is zero once the plugin counts as silent.
	deadline time.Time
}

func leaseNode(lease *coordinationv1.Lease) (string, bool) {
	return strings.CutPrefix(lease.Name, api.LeasePrefix)
}

// observe records a Lease, and reports whether its plugin is silent. A node with none is usable.
func (l liveness) observe(node string, lease *coordinationv1.Lease, gone bool, now time.Time) (silent bool) {
	if gone {
		delete(l, node)
		return false
	}
	h, seen := l[node]
	if !seen {
		h = &heartbeat{}
		l[node] = h
	}
	term := kube.LeaseTerm(lease)
	switch {
	case term == 0:
		*h = heartbeat{}
	case !seen && !kube.LeaseLooksLive(lease, now):
		// If that is only a slow clock, the next renewal puts it right.
		h.renewTime = lease.Spec.RenewTime.Time
	case !lease.Spec.RenewTime.Time.Equal(h.renewTime):
		*h = heartbeat{lease.Spec.RenewTime.Time, now.Add(term)}
	}
	return h.deadline.IsZero()
}

// expire returns the nodes that have just fallen silent.
func (l liveness) expire(now time.Time) []string {
	var nodes []string
	for node, h := range l {
		if !h.deadline.IsZero() && now.After(h.deadline) {
			h.deadline = time.Time{}
			nodes = append(nodes, node)
		}
	}
	return nodes
}
