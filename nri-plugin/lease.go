//go:build linux && cgo

package nriplugin

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/internal/kube"
	"github.com/gpuslice/gpuslice/internal/logs"
)

// keepLease renews the Lease while we can serve grants. When we can't, and when we stop, it gives
// the Lease up, so that the scheduler needn't wait for it to run out.
func (p *plugin) keepLease(ctx context.Context) {
	var problem logs.Latch
	var lease *coordinationv1.Lease
	for pause := time.Duration(0); p.leaseDue.wait(ctx, pause); {
		pause = p.config.LeaseDuration / 3
		// A probe that hangs in NVML leaves the inventory stale, so it silences us too.
		serving := p.connected.Load() && time.Since(p.offer.Load().at) < p.config.LeaseDuration+p.config.ProbeInterval
		if !p.hasGPUs.Load() && lease == nil || !serving && lease != nil && kube.LeaseTerm(lease) == 0 {
			continue
		}
		var err error
		if lease, err = p.writeLease(ctx, lease, serving); err != nil {
			pause = time.Second
			if ctx.Err() == nil && !apierrors.IsConflict(err) {
				problem.Set(slog.LevelError, fmt.Errorf("can't write our Lease in namespace %s, so check the API server's address and our RBAC: %w", p.config.Namespace, err))
			}
			continue
		}
		problem.Set(slog.LevelError, nil)
		if !p.leased.Swap(true) {
			p.publishDue.fire()
		}
	}
	if p.leased.Load() {
		stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_, _ = p.writeLease(stopping, nil, false) // Failing that, it runs out.
	}
}

// writeLease updates the last version, or else whatever is there. It returns nil on failure.
func (p *plugin) writeLease(ctx context.Context, last *coordinationv1.Lease, serving bool) (lease *coordinationv1.Lease, err error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	leases, name := p.client.CoordinationV1().Leases(p.config.Namespace), api.LeasePrefix+p.config.NodeName
	if lease = last; lease == nil {
		if lease, err = leases.Get(ctx, name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}
		} else if err != nil {
			return nil, err
		}
	}
	lease.Spec = coordinationv1.LeaseSpec{LeaseDurationSeconds: new(int32(p.config.LeaseDuration.Seconds())), RenewTime: new(metav1.NowMicro())}
	if serving {
		lease.Spec.HolderIdentity = &p.config.NodeName
	}
	if node := p.cluster.node(); node != nil {
		lease.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}
	}
	var written *coordinationv1.Lease
	if lease.ResourceVersion != "" {
		written, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	} else {
		err = kube.InNamespace(ctx, p.client, p.config.Namespace, func() (err error) {
			written, err = leases.Create(ctx, lease, metav1.CreateOptions{})
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	return written, nil
}
