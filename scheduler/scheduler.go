// Package scheduler places pods on GPUs and writes their grants. It also answers questions
// about a cluster, real or imagined, with the same placement code.
package scheduler

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/internal/serve"
	"github.com/gpuslice/gpuslice/scheduler/internal/placement"
)

// Settings decide where pods go. Every command that places pods must share the scheduler's.
type Settings struct {
	Parser api.Parser
	// NodePolicy and GPUPolicy apply to pods that name none.
	NodePolicy, GPUPolicy api.Policy
}

func (s Settings) policies() placement.Policies {
	return placement.Policies{Node: s.NodePolicy, GPU: s.GPUPolicy, Learned: &placement.Learned{}}
}

// Config is the daemon's configuration.
type Config struct {
	Settings
	// Names are the values of spec.schedulerName to answer to.
	Names []string
	// Namespace holds the Leases.
	Namespace string
	// LeaseDuration is how long a standby waits for a leader that has vanished.
	LeaseDuration time.Duration
	// Listen is the address for metrics and probes. Empty means none.
	Listen      string
	HAMiMetrics bool
}

const component = "gpuslice-scheduler"

// Run schedules whenever this replica leads, until ctx ends.
func Run(ctx context.Context, client kubernetes.Interface, config Config) error {
	if config.LeaseDuration < minLeaseDuration {
		return errors.New("--lease-duration is too short: pass at least 3s")
	}
	var leading atomic.Pointer[term]
	registry := serve.NewRegistry()
	metrics := newMetrics(registry, config.HAMiMetrics, leading.Load)
	election := newElection(client, config)
	stop, err := serve.Start(config.Listen, registry, election.ready)
	if err != nil {
		return err
	}
	defer stop()

	for ctx.Err() == nil {
		err := election.lead(ctx, func(ctx context.Context, lease *lease) bool {
			slog.Info("leading", "names", config.Names)
			defer leading.Store(nil)
			t := newTerm(client, config, lease, metrics)
			return t.run(ctx, func() { leading.Store(t) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}
