//go:build linux && cgo

package nriplugin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/gpuslice/gpuslice/internal/kube"
	"github.com/gpuslice/gpuslice/internal/serve"
)

const (
	component    = "gpuslice-nri-plugin"
	writeTimeout = 10 * time.Second
)

// plugin joins the parts, each of which has a goroutine. Only the publisher, the Lease and the
// chores wait for the API server.
type plugin struct {
	config  *Config
	client  kubernetes.Interface
	cluster *clusterView
	hooks   *hooks
	metrics *metrics

	// offer is the monitor's latest result. It is nil before the first.
	offer   atomic.Pointer[offer]
	hasGPUs atomic.Bool
	// leased is set once the Lease exists: a node with an inventory and no Lease counts as usable.
	leased atomic.Bool

	connected     atomic.Bool
	connectedMu   sync.Mutex
	connectedLock *os.File

	probeDue, publishDue, leaseDue signal
	events                         chan kube.Event
	missed                         chan []holding
	overfills                      chan holding
}

// signal wakes a loop. Several firings before it looks count as one.
type signal chan struct{}

func (s signal) fire() { offerTo(s, struct{}{}) }

// wait returns false when ctx has ended.
func (s signal) wait(ctx context.Context, limit time.Duration) bool {
	select {
	case <-s:
	case <-time.After(limit):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// offerTo drops the value if the channel is full.
func offerTo[T any](c chan T, value T) {
	select {
	case c <- value:
	default:
	}
}

// Run serves the node until ctx ends. It outlasts a missing driver, runtime or API server.
func Run(ctx context.Context, client kubernetes.Interface, config Config) error {
	if err := config.complete(); err != nil {
		return err
	}
	if err := os.MkdirAll(config.StateDir, 0o755); err != nil {
		return fmt.Errorf("%w: run as root, or set --state-dir", err)
	}
	p := &plugin{
		config: &config, client: client,
		probeDue: make(signal, 1), publishDue: make(signal, 1), leaseDue: make(signal, 1),
		events: make(chan kube.Event, 1000), missed: make(chan []holding, 1), overfills: make(chan holding, 100),
	}
	registry := serve.NewRegistry()
	p.metrics = newMetrics(registry, p)
	p.cluster = newClusterView(client, config.NodeName, p.publishDue.fire, p.probeDue.fire)
	p.hooks = &hooks{
		config: p.config, metrics: p.metrics, boundPod: p.cluster.pod, warn: p.warnPod, synced: p.synced, started: p.probeDue.fire,
		overfilled: func(h holding) { offerTo(p.overfills, h) }, resized: loadResized(config.Host),
	}
	stop, err := serve.Start(config.Listen, registry, p.ready)
	if err != nil {
		return err
	}
	defer stop()

	// The first probe comes before NRI, so that no container is refused only for being early.
	monitor := newMonitor(p)
	defer monitor.close()
	monitor.probe(ctx)
	var loops sync.WaitGroup
	for _, loop := range []func(context.Context){
		p.stayConnected, p.cluster.run, monitor.run, p.keepLease, p.keepPublished, p.writeEvents, p.audit, p.failOverbooked,
	} {
		loops.Go(func() { loop(ctx) })
	}
	loops.Wait()
	return nil
}

// synced replaces any list of missed containers that the audit hasn't got to.
func (p *plugin) synced(missed []holding) {
	select {
	case <-p.missed:
	default:
	}
	offerTo(p.missed, missed)
	p.setConnected(true)
}

// ready holds on a node with no GPU, where there is nothing to do, and on one that withholds
// its GPUs, so that a rollout doesn't stop there.
func (p *plugin) ready() error {
	switch o := p.offer.Load(); {
	case o == nil:
		return errors.New("starting")
	case !p.hasGPUs.Load():
		return nil
	case !p.connected.Load():
		return errors.New("not connected to NRI")
	case !p.leased.Load():
		return errors.New("can't write the Lease")
	}
	return nil
}

func (p *plugin) warnPod(pod podID, reason, message string) {
	offerTo(p.events, kube.Event{About: kube.PodRef(pod.namespace, pod.name, pod.uid), Warning: true, Reason: reason, Message: message})
}

func (p *plugin) warnNode(reason, message string) {
	offerTo(p.events, kube.Event{About: kube.NodeRef(p.config.NodeName), Warning: true, Reason: reason, Message: message})
}

// writeEvents keeps each event through a short absence of the API server.
func (p *plugin) writeEvents(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case e := <-p.events:
			if err := persist(ctx, func(ctx context.Context) error { return e.Write(ctx, p.client, component) }); err != nil && ctx.Err() == nil {
				slog.Warn("an event is lost", "error", err)
			}
		}
	}
}

// persist repeats a call for about two minutes, unless the API server refuses it.
func persist(ctx context.Context, call func(context.Context) error) error {
	for attempt := 0; ; attempt++ {
		attempting, cancel := context.WithTimeout(ctx, writeTimeout)
		err := call(attempting)
		cancel()
		if err == nil || attempt == 60 || kube.Refused(err) || !signal(nil).wait(ctx, 2*time.Second) {
			return err
		}
	}
}

// once remembers which warnings have been given, for as long as their causes last.
type once map[onceKey]bool

type onceKey struct {
	pod   types.UID
	cause string
}

// first reports whether the cause is new. It must be called at every round while the cause lasts.
func (o once) first(pod types.UID, cause string) bool {
	_, known := o[onceKey{pod, cause}]
	o[onceKey{pod, cause}] = true
	return !known
}

// endRound forgets the causes that weren't met since the last call.
func (o once) endRound() {
	for key, met := range o {
		if o[key] = false; !met {
			delete(o, key)
		}
	}
}
