package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"

	"github.com/gpuslice/gpuslice/internal/kube"
)

const (
	leaderLease      = "gpuslice-scheduler"
	minLeaseDuration = 3 * time.Second
	// leasePoll is how often a standby looks. With client-go's jitter it notices within 0.55 s.
	leasePoll = 250 * time.Millisecond
)

type election struct {
	client   kubernetes.Interface
	config   Config
	identity string
	// problem is the outcome of the last request for the Lease.
	problem atomic.Pointer[string]
}

func newElection(client kubernetes.Interface, config Config) *election {
	host, _ := os.Hostname() // It is only there to help people.
	e := &election{client: client, config: config, identity: host + "_" + string(uuid.NewUUID())}
	e.problem.Store(new("starting"))
	return e
}

// ready holds for a standby too, or a rolling update could never finish.
func (e *election) ready() error {
	if problem := *e.problem.Load(); problem != "" {
		return errors.New(problem)
	}
	return nil
}

// note logs a problem once, though the Lease is polled several times a second.
func (e *election) note(err error) {
	problem := ""
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !errors.Is(err, context.Canceled) {
		problem = fmt.Sprintf("can't use the Lease %s/%s, so check the API server's address and our RBAC: %v", e.config.Namespace, leaderLease, err)
	}
	if before := *e.problem.Swap(&problem); problem != "" && (before == "" || before == "starting") {
		slog.Error(problem)
	}
}

// lead waits for the Lease and calls work, whose context ends with ctx or with the Lease. work
// reports whether all of its writes are settled. Only then is the Lease handed over, since the
// next leader doesn't guard against late Bindings after a handover.
func (e *election) lead(ctx context.Context, work func(context.Context, *lease) (settled bool)) error {
	// Renewal outlives ctx, to cover the last writes. The library's own log would repeat note's.
	renewing, stopRenewing := context.WithCancel(klog.NewContext(context.WithoutCancel(ctx), klog.Logger{}))
	defer stopRenewing()
	l := &lease{election: e, lose: stopRenewing, Interface: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: e.config.Namespace, Name: leaderLease},
		Client:     e.client.CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: e.identity},
	}}
	won, ended := make(chan struct{}), make(chan struct{})
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: l, LeaseDuration: e.config.LeaseDuration, RenewDeadline: l.validity(), RetryPeriod: leasePoll,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) { close(won) }, OnStoppedLeading: stopRenewing},
	})
	if err != nil {
		return fmt.Errorf("--lease-duration: %w", err)
	}
	go func() {
		defer close(ended)
		elector.Run(renewing)
	}()

	settled := false
	select {
	case <-ctx.Done():
	case <-won:
		working, stop := context.WithCancel(ctx)
		defer context.AfterFunc(renewing, stop)()
		settled = work(working, l)
	}
	lost := renewing.Err() != nil
	stopRenewing()
	<-ended
	if lost {
		slog.Warn("lost the Lease, and standing by")
	} else if settled {
		l.release(context.WithoutCancel(ctx))
	}
	return nil
}

// lease wraps client-go's lock to learn what the library keeps to itself: until when this
// replica certainly leads, and whether the last leader left in good order.
type lease struct {
	resourcelock.Interface
	election *election
	lose     func()

	mu sync.Mutex
	// renewed is when the last successful write was sent. It is zero before the Lease is won.
	renewed time.Time
	// abandoned says that the Lease was won from a holder that never gave it up.
	abandoned bool
}

// validity leaves a third of the Lease as a margin for clocks that run at different speeds.
func (l *lease) validity() time.Duration { return l.election.config.LeaseDuration * 2 / 3 }

// held reports whether no other replica can have taken over yet.
func (l *lease) held() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.renewed) < l.validity()
}

func (l *lease) wasAbandoned() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.abandoned
}

func (l *lease) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, l.validity()/2)
	defer cancel()
	record, raw, err := l.Interface.Get(ctx)
	if err != nil && !apierrors.IsNotFound(err) {
		l.election.note(err)
		return nil, nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		l.election.note(nil)
	}
	switch {
	case l.renewed.IsZero():
		l.abandoned = err == nil && record.HolderIdentity != ""
	case err != nil || record.HolderIdentity != l.Identity():
		// Someone else has led since. Winning again must start a new term, with a fresh view.
		l.renewed = time.Unix(1, 0)
		l.lose()
		return nil, nil, context.Canceled
	}
	return record, raw, err
}

func (l *lease) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, func(ctx context.Context) error {
		return kube.InNamespace(ctx, l.election.client, l.election.config.Namespace, func() error { return l.Interface.Create(ctx, record) })
	})
}

// Update skips most renewals: the library has one period for polling and for renewing.
func (l *lease) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	l.mu.Lock()
	recent := time.Since(l.renewed) < l.validity()/5
	l.mu.Unlock()
	if recent {
		return nil
	}
	return l.write(ctx, func(ctx context.Context) error { return l.Interface.Update(ctx, record) })
}

func (l *lease) write(ctx context.Context, send func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, l.validity()/2)
	defer cancel()
	sent := time.Now()
	err := send(ctx)
	l.election.note(err)
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.renewed = sent
	}
	return err
}

// release reads the Lease first, since the last renewal may have been cut off after it landed.
func (l *lease) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	record, _, err := l.Get(ctx)
	if err == nil {
		record.HolderIdentity = ""
		err = l.Interface.Update(ctx, *record)
	}
	if err != nil {
		slog.Warn("can't hand over the Lease, so the standby will wait for it to expire", "error", err)
	}
}
