package scheduler

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuslice/gpuslice/api"
	. "github.com/gpuslice/gpuslice/internal/fixture"
	"github.com/gpuslice/gpuslice/internal/serve"
)

// bench is a term whose informers and Bindings are played by the test.
type bench struct{ *term }

func newBench() bench {
	b := bench{newTerm(nil, Config{Settings: Settings{Parser: api.DefaultParser()}}, nil, newMetrics(serve.NewRegistry(), false, func() *term { return nil }))}
	b.apply(condense(Node("a", 1, 1000)), false)
	return b
}

func (b bench) submit(name, annotations string, options ...Option) {
	pod := Pod(name, annotations, options...)
	pod.UID = types.UID(name)
	b.apply(pod, false)
}

// drain returns the pods that were given a place, and how many decisions that took.
func (b bench) drain(t *testing.T) (placed []string, decisions int) {
	for b.queue.nextSweep = (time.Time{}); ; decisions++ {
		binding, busy := b.step(t.Context())
		if !busy {
			return placed, decisions
		}
		if binding != nil {
			placed = append(placed, binding.object.Name)
		}
	}
}

func TestFreedRoomGoesByPriorityAndCostsFewDecisions(t *testing.T) {
	b := newBench()
	b.submit("holder", "gpu=1", priority(100))
	b.drain(t)
	for i := range 500 {
		b.submit(fmt.Sprintf("same-%03d", i), "gpumem=400")
		b.submit(fmt.Sprint("huge-", i), fmt.Sprint("gpumem=", 2000+i))
	}
	b.submit("urgent", "gpumem=500", priority(5))
	if placed, _ := b.drain(t); placed != nil {
		t.Fatalf("%v found room on a full GPU", placed)
	}
	b.apply(b.cluster.Pod("holder"), true)
	if placed, decisions := b.drain(t); fmt.Sprint(placed) != "[urgent same-000]" || decisions != 2 {
		t.Errorf("placed %v in %d decisions", placed, decisions)
	}
}
