//go:build linux && cgo

package nriplugin

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/internal/logs"
	"github.com/gpuslice/gpuslice/internal/nodestate"
)

// freeInterval is the least time between writes of the free annotation alone. Every write of a
// Node goes to every watcher of nodes in the cluster.
const freeInterval = 5 * time.Second

// keepPublished compares the Node with what it should say, at every change of either. That
// also repairs a Node that was made again, or whose resources the kubelet has zeroed.
func (p *plugin) keepPublished(ctx context.Context) {
	var problem logs.Latch
	var freeWritten time.Time
	for p.publishDue.wait(ctx, time.Second) {
		node, o := p.cluster.node(), p.offer.Load()
		if !p.cluster.synced() || p.hasGPUs.Load() && (!p.leased.Load() || !o.counted) {
			continue
		}
		if node == nil {
			problem.Set(slog.LevelError, fmt.Errorf("the API server has no node %q: check --node-name", p.config.NodeName))
			continue
		}
		want := nodestate.Desired(node, p.cluster.boundPods(), nodestate.Offer{
			Inventory: o.inventory, Parser: p.config.Parser, Taint: p.config.Taint, Rival: o.rival, Resized: o.resized,
		})
		free, shown := node.Annotations[api.FreeAnnotation]
		if shown && want.Annotations[api.FreeAnnotation] != "" && time.Since(freeWritten) < freeInterval {
			want.Annotations[api.FreeAnnotation] = free
		}
		writing, cancel := context.WithTimeout(ctx, writeTimeout)
		err := want.Write(writing, p.client, node)
		cancel()
		if err == nil && want.Annotations[api.FreeAnnotation] != free {
			freeWritten = time.Now()
		}
		if !apierrors.IsConflict(err) && ctx.Err() == nil {
			problem.Set(slog.LevelError, err)
		}
	}
}
