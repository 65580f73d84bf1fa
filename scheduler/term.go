package scheduler

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
	"github.com/gpuslice/gpuslice/scheduler/internal/placement"
)

const (
	bindWorkers  = 16
	writeTimeout = 10 * time.Second
	// tick is how often waiting pods' timers and the plugins' Leases are looked at.
	tick = 100 * time.Millisecond
	// drainTimeout is how long a stopping leader waits for its last Bindings.
	drainTimeout = time.Second
)

// term is one spell as leader. It starts from nothing, so that no state outlives a Lease.
type term struct {
	client  kubernetes.Interface
	config  Config
	lease   *lease
	metrics *metrics
	reports *reporter

	// workers holds a token for each Binding on its first attempt. The loop takes one before it
	// decides, so decisions don't run ahead of the API server and priorities keep their meaning.
	workers chan struct{}
	wakeup  chan struct{}
	binding sync.WaitGroup
	// unsettled counts Bindings that may still land.
	unsettled atomic.Int64

	// mu guards the rest. Informers hold it to apply a change, and the loop to make a decision.
	mu       sync.Mutex
	cluster  *ledger.Cluster
	policies placement.Policies
	queue    *queue
	plugins  liveness
	nominees map[types.UID]*entry
	resizes  map[types.UID]*resizeState
}

func newTerm(client kubernetes.Interface, config Config, lease *lease, metrics *metrics) *term {
	t := &term{
		client: client, config: config, lease: lease, metrics: metrics,
		workers: make(chan struct{}, bindWorkers), wakeup: make(chan struct{}, 1),
		cluster: ledger.New(config.Parser), policies: config.policies(), plugins: liveness{}, nominees: map[types.UID]*entry{}, resizes: map[types.UID]*resizeState{},
	}
	t.queue = newQueue(t.cluster)
	t.reports = newReporter(t)
	return t
}

// run schedules until ctx ends, and reports whether no Binding can land any more.
func (t *term) run(ctx context.Context, synced func()) (settled bool) {
	defer t.reports.conditions.ShutDown()
	if t.lease.wasAbandoned() && t.fence(ctx) != nil {
		return false
	}
	// Watches and writes go on a little after ctx, so that the last Bindings get their answers.
	draining, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	var ready []cache.InformerSynced
	for _, s := range allSources(t.client, t.config.Namespace) {
		ready = append(ready, s.watch(draining, t.condense, t.apply))
	}
	for _, hasSynced := range ready {
		if wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) { return hasSynced(), nil }) != nil {
			return !t.lease.wasAbandoned()
		}
	}
	if t.lease.wasAbandoned() && t.fenceResizes(ctx) != nil {
		return false
	}
	synced()
	slog.Info("scheduling")
	go t.reports.run(draining)
	t.loop(ctx, draining)

	defer time.AfterFunc(drainTimeout, stop).Stop()
	t.binding.Wait()
	t.reports.drain(draining)
	return t.unsettled.Load() == 0
}

// loop is the one goroutine that decides.
func (t *term) loop(ctx, writes context.Context) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case t.workers <- struct{}{}:
		case <-ctx.Done():
			return
		}
		b, busy := t.step(writes)
		if b != nil {
			t.binding.Go(func() { t.bind(writes, b) })
			continue
		}
		<-t.workers
		if !busy {
			select {
			case <-t.wakeup:
			case <-ticker.C:
			case <-ctx.Done():
			}
		}
	}
}

// step makes one decision, if any pod is due for one.
func (t *term) step(ctx context.Context) (b *binding, busy bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if t.queue.tick(now) {
		for _, node := range t.plugins.expire(now) {
			t.cluster.SetSilent(node, true)
		}
		t.advanceResizes(ctx, now)
	}
	e := t.queue.pop(now)
	if e == nil {
		return nil, false
	}
	return t.decide(ctx, e), true
}

func (t *term) wake() {
	select {
	case t.wakeup <- struct{}{}:
	default:
	}
}
