//go:build cluster

package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuslice/gpuslice/api"
	. "github.com/gpuslice/gpuslice/internal/fixture"
)

// A GPU takes exactly ten of these by each of memory, cores and slots.
const tenth = "gpumem=1000 gpucores=10"

func (w *world) burst(prefix string, pods int, annotations string) {
	var clients sync.WaitGroup
	for client := range 10 {
		clients.Go(func() {
			for i := client; i < pods; i += 10 {
				if _, err := w.TryCreate(Pod(fmt.Sprint(prefix, i), annotations)); err != nil {
					w.Error(err)
				}
			}
		})
	}
	clients.Wait()
}

// recount returns the slices on each GPU, and an error if one is over.
func recount(pods []corev1.Pod) (slots []int, err error) {
	used, err := Recount(pods)
	for uuid, u := range used {
		if slots = append(slots, u.Slots); u.Memory > 10000 || u.Cores > 100 || u.Slots > 10 {
			err = errors.Join(err, fmt.Errorf("%s is overbooked: %+v", uuid, u))
		}
	}
	return slots, err
}

func (w *world) awaitEveryGPU(slots int) {
	w.Helper()
	w.Eventually(func() error {
		got, err := recount(w.Pods())
		w.Must(err)
		return Equal("slices on each GPU", fmt.Sprint(got), fmt.Sprint(slices.Repeat([]int{slots}, 16)))
	})
}

func TestABurstFillsEverySlotAndNoMore(t *testing.T) {
	w := setup(t)
	w.addNodes(Node("a", 8, 10000), Node("b", 8, 10000))
	for range 3 {
		w.scheduler()
	}
	w.burst("even", 80, "gpumem=1 gpuslice.io/node-policy=spread gpuslice.io/gpu-policy=spread")
	w.awaitEveryGPU(5)
	w.burst("rest", 120, "gpumem=1")
	w.awaitEveryGPU(10)
	w.settle()
	w.awaitEveryGPU(10)
}

// churn replaces random pods, and checks every state that it sees, until stop is called.
func (w *world) churn() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var done sync.WaitGroup
	done.Go(func() {
		rng := rand.New(rand.NewPCG(4, 4))
		for i := 0; ctx.Err() == nil; i++ {
			time.Sleep(30 * time.Millisecond)
			list, err := w.Client.CoreV1().Pods(w.Namespace).List(ctx, metav1.ListOptions{})
			if err != nil {
				continue // The API server is one of the things that fail.
			}
			if _, err := recount(list.Items); err != nil {
				w.Error(err)
				return
			}
			pods := slices.DeleteFunc(list.Items, func(p corev1.Pod) bool { return strings.HasPrefix(p.Name, "marker") })
			if _, err := w.TryCreate(Pod(fmt.Sprint("churn", i), tenth)); err == nil && len(pods) >= 200 {
				_ = w.Client.CoreV1().Pods(w.Namespace).Delete(ctx, pods[rng.IntN(len(pods))].Name, *metav1.NewDeleteOptions(0))
			}
		}
	})
	stop = sync.OnceFunc(func() { cancel(); done.Wait() })
	w.Cleanup(stop)
	return stop
}

func (w *world) awaitNewLeader(old string) {
	w.Eventually(func() error { return Equal("a new leader", w.leader() != old, true) })
	w.settle()
}

func TestNoFaultOverbooksOrLeaks(t *testing.T) {
	type scene struct {
		*world
		first  *process
		holder string
		proxy  *proxy
		burst  func()
	}
	for name, fault := range map[string]func(scene){
		"the leader is killed": func(s scene) {
			s.burst()
			s.first.stop(syscall.SIGKILL)
			s.awaitNewLeader(s.holder)
		},
		"the leader is frozen past its Lease": func(s scene) {
			s.burst()
			s.Must(s.first.Process.Signal(syscall.SIGSTOP))
			s.awaitNewLeader(s.holder)
			s.Must(s.first.Process.Signal(syscall.SIGCONT))
		},
		"Bindings arrive after the handover": func(s scene) {
			late := make(chan func() int, 10000)
			s.proxy.onBinding(func(out http.ResponseWriter, send func() int) {
				late <- send
				out.WriteHeader(http.StatusGatewayTimeout)
			})
			s.burst()
			s.Eventually(func() error { return Equal("some are held", len(late) > 50, true) })
			s.first.stop(syscall.SIGKILL)
			s.awaitNewLeader(s.holder)
			for len(late) > 0 {
				s.Must(Equal("a late Binding landed", (<-late)() < 300, false))
			}
		},
		"the API server restarts": func(s scene) {
			s.burst()
			s.apiServer.stop(syscall.SIGKILL)
			s.startAPIServer()
		},
		"Bindings time out after landing": func(s scene) {
			s.proxy.onBinding(func(out http.ResponseWriter, send func() int) {
				send()
				out.WriteHeader(http.StatusGatewayTimeout)
			})
			s.burst()
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := setup(t)
			w.addNodes(Node("a", 8, 10000), Node("b", 8, 10000))
			p := w.proxy()
			first := w.scheduler("--lease-duration=3s", "--kubeconfig="+p.kubeconfig)
			holder := w.leader()
			// With another policy, the standbys choose other GPUs than the first would have.
			for range 2 {
				w.scheduler("--lease-duration=3s", "--node-policy=spread", "--gpu-policy=spread")
			}
			stop := w.churn()
			fault(scene{w, first, holder, p, func() { w.burst("p", 200, tenth) }})
			w.settle()
			time.Sleep(500 * time.Millisecond) // More churn, now that the fault is over.
			stop()
			w.awaitEveryGPU(10)
		})
	}
}

func TestAStandbyTakesOverAfterAGracefulStopWithoutWaitingForTheLease(t *testing.T) {
	w := setup(t)
	w.addNodes(Node("a", 1, 10000))
	first := w.scheduler("--lease-duration=1h")
	w.Create("waiting", "gpumem=20000")
	w.Waits("waiting", "too small")
	w.scheduler("--lease-duration=1h")
	first.stop(syscall.SIGTERM)
	w.Create("next", tenth)
	w.Bound("next")
	w.Must(Equal("fenced", w.Get("waiting").Annotations[api.FenceAnnotation], ""))
}

func TestADeletionThatTheWatchMissedFreesItsSlices(t *testing.T) {
	w := setup(t)
	w.addNodes(Node("a", 1, 10000))
	p := w.proxy()
	w.scheduler("--kubeconfig=" + p.kubeconfig)
	w.Create("holder", "gpu=1")
	w.Bound("holder")
	w.Create("next", "gpu=1")
	w.Waits("next", "in use")

	// The watch breaks, and can't be resumed, so only a fresh list can show the deletion.
	var down atomic.Bool
	down.Store(true)
	p.intercept.Store(new(func(out http.ResponseWriter, r *http.Request) bool {
		resumes := r.URL.Query().Has("watch") && !r.URL.Query().Has("sendInitialEvents")
		if r.URL.Path != "/api/v1/pods" || !down.Load() && !resumes {
			return false
		}
		out.WriteHeader(http.StatusGone)
		return true
	}))
	p.server.CloseClientConnections()
	w.Remove("holder")
	down.Store(false)
	w.Bound("next")
}

func TestARefusedBindingFreesItsRoomAndSaysWhy(t *testing.T) {
	w := setup(t)
	w.addNodes(Node("a", 1, 10000))
	p := w.proxy()
	w.scheduler("--kubeconfig=" + p.kubeconfig)
	for _, code := range []int{http.StatusForbidden, http.StatusInternalServerError} {
		p.onBinding(func(out http.ResponseWriter, _ func() int) { out.WriteHeader(code) })
		w.Create("p", "gpu=1")
		w.Waits("p", "SchedulerError", "Binding to node a")
		p.intercept.Store(nil)
		w.Bound("p")
		w.Remove("p")
	}
}

func TestASilentPluginsNodeTakesNoSlicesUntilItReturns(t *testing.T) {
	w := setup(t)
	w.addNodes(Node("a", 1, 10000))
	w.scheduler()
	w.leader()
	// The node's clock is an hour ahead, so only the scheduler's own can tell.
	leases, ahead := w.Client.CoordinationV1().Leases("gpuslice"), metav1.NewMicroTime(time.Now().Add(time.Hour))
	lease := create(w, leases.Create, &coordinationv1.Lease{
		ObjectMeta: named(api.LeasePrefix + "a"), Spec: coordinationv1.LeaseSpec{HolderIdentity: new("a"), LeaseDurationSeconds: new(int32(1)), RenewTime: &ahead},
	})
	w.Eventually(func() error {
		pod := w.Create(fmt.Sprint("probe", w.freePort()), tenth)
		defer w.Remove(pod.Name)
		w.settle()
		return Contains(Scheduled(w.Get(pod.Name)).Message, "plugin is silent")
	})
	w.Create("p", tenth)
	w.Waits("p", "plugin is silent")
	lease.Spec.RenewTime, lease.Spec.LeaseDurationSeconds = new(metav1.NowMicro()), new(int32(60))
	_, err := leases.Update(context.Background(), lease, metav1.UpdateOptions{})
	w.Must(err)
	w.Bound("p")
}
