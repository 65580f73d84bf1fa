package scheduler

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuslice/gpuslice/api"
	. "github.com/gpuslice/gpuslice/internal/fixture"
	"github.com/gpuslice/gpuslice/scheduler/internal/constraint"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
	"github.com/gpuslice/gpuslice/scheduler/internal/placement"
)

// world places pods in a ledger, with no API server.
type world struct {
	testing.TB
	*ledger.Cluster
	policies placement.Policies
	made     int
}

func newWorld(t testing.TB, policy api.Policy, nodes ...*corev1.Node) *world {
	w := &world{TB: t, Cluster: ledger.New(api.DefaultParser()), policies: Settings{NodePolicy: policy, GPUPolicy: policy}.policies()}
	for _, node := range nodes {
		w.Apply(condense(node), false)
	}
	return w
}

func (w *world) pod(annotations string, options ...Option) *constraint.Pod {
	w.Helper()
	w.made++
	object := Pod(fmt.Sprint("p", w.made), annotations, options...)
	object.UID = types.UID(object.Name)
	pod, refusal := admit(object, api.DefaultParser())
	if refusal != nil {
		w.Fatal(refusal)
	}
	return pod
}

// place books a pod, and returns its GPUs as "a-0 a-1", or else why it has no place.
func (w *world) place(annotations string, options ...Option) string {
	pod := w.pod(annotations, options...)
	place, misses := placement.Place(w.Cluster, pod, w.policies)
	if misses != nil {
		return misses.String()
	}
	booked := pod.With(place.Grant, &pod.Object.Spec)
	w.SetPod(booked)
	var gpus []string
	for _, h := range booked.Holds {
		gpus = append(gpus, strings.TrimPrefix(h.UUID, "GPU-"))
	}
	return strings.Join(gpus, " ")
}

// lands checks for exactly these GPUs, or with "~" in front, for part of the reason.
func (w *world) lands(want, annotations string, options ...Option) {
	w.Helper()
	got := w.place(annotations, options...)
	if part, waits := strings.CutPrefix(want, "~"); waits && !strings.Contains(got, part) || !waits && got != want {
		w.Errorf("%s: got %q, want %q", annotations, got, want)
	}
}

func on(gpu string) string { return " nvidia.com/use-gpuuuid=GPU-" + gpu }

func priority(p int32) Option { return func(pod *corev1.Pod) { pod.Spec.Priority = &p } }
