package scheduler

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuslice/gpuslice/api"
	. "github.com/gpuslice/gpuslice/internal/fixture"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
	"github.com/gpuslice/gpuslice/scheduler/internal/placement"
)

func TestPoliciesChooseNodesAndGPUs(t *testing.T) {
	for policy, want := range map[api.Policy]string{api.Binpack: "a-0 a-0 a-0", api.Compact: "a-0 a-0 a-0", api.Spread: "a-0 b-0 a-1"} {
		w := newWorld(t, policy, Node("a", 2, 1000), Node("b", 2, 1000))
		for gpu := range strings.FieldsSeq(want) {
			w.lands(gpu, "gpumem=300")
		}
	}
	w := newWorld(t, api.Binpack, Node("a", 2, 1000), Node("b", 2, 1000))
	w.lands("a-0", "gpumem=300")
	w.lands("a-1", "gpumem=300 hami.io/gpu-scheduler-policy=spread")
	w.lands("b-0", "gpumem=300 gpuslice.io/node-policy=spread")
}

func TestCompactLeavesGapsThatTheMixCanUse(t *testing.T) {
	for policy, want := range map[api.Policy]string{api.Binpack: "a-0", api.Compact: "a-1"} {
		w := newWorld(t, policy, Node("a", 2, 1000), Node("full", 20, 1000))
		for i := range 40 {
			w.lands(fmt.Sprint("full-", i/2), "gpumem=500"+on(fmt.Sprint("full-", i/2)))
		}
		w.lands("a-0", "gpumem=500"+on("a-0"))
		w.lands("a-1", "gpumem=300"+on("a-1"))
		// The tightest gap is the one that another pod of 500 could use.
		w.lands(want, "gpumem=200")
	}
}

func TestWholeGPUsAndFullCoresShareWithNothing(t *testing.T) {
	w := newWorld(t, api.Binpack, Node("a", 3, 1000, func(g *api.GPU) { g.Memory *= 2 }))
	w.lands("a-0", "gpumem=1")
	w.lands("a-1", "gpumem=1 gpucores=100")
	w.lands("a-2", "gpu=1")
	w.lands("~3 GPUs in use", "gpu=1")
	w.lands("~short of cores", "gpumem=1"+on("a-1"))
	w.lands("~in use", "gpumem=1"+on("a-2"))
}

func TestSeveralGPUsAreTheBestLinkedSet(t *testing.T) {
	numa := func(g *api.GPU) { g.NUMA = g.Index % 2 }
	linked := Node("z", 4, 1000, numa, func(g *api.GPU) {
		if g.Index == 2 {
			g.NVLink = []string{"GPU-z-3"}
		}
	})
	w := newWorld(t, api.Binpack, Node("a", 4, 1000, numa), linked)
	w.lands("z-2 z-3", "gpu=2")
	w.lands("a-0 a-2", "gpu=2")
	w.lands("a-1 a-3", "gpu=2 nvidia.com/numa-bind=true")
	w.lands("~one NUMA node", "gpu=2 nvidia.com/numa-bind=true")
	w.lands("z-0 z-1", "gpu=2")
}

func TestPreferencesCountBeforePacking(t *testing.T) {
	near := []corev1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: Pairs("app=x")}}}}
	for name, wish := range map[string]Option{
		"node affinity": func(p *corev1.Pod) {
			p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
				Weight: 1, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: "In", Values: []string{"b"}}}},
			}}}}
		},
		"anti-affinity": func(p *corev1.Pod) {
			p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{PreferredDuringSchedulingIgnoredDuringExecution: near}}
		},
		"spread": func(p *corev1.Pod) {
			p.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
				MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: near[0].PodAffinityTerm.LabelSelector,
			}}
		},
		"soft taint": func(p *corev1.Pod) { p.Spec.Tolerations = nil },
	} {
		t.Run(name, func(t *testing.T) {
			a := Node("a", 1, 1000)
			a.Spec.Taints = []corev1.Taint{{Key: "soft", Effect: corev1.TaintEffectPreferNoSchedule}}
			tolerant := func(p *corev1.Pod) { p.Spec.Tolerations = []corev1.Toleration{{Key: "soft"}} }
			w := newWorld(t, api.Binpack, a, Node("b", 1, 500))
			w.lands("a-0", "gpumem=100", tolerant, Labels("app=x"))
			w.lands("a-0", "gpumem=100", tolerant)
			w.lands("b-0", "gpumem=400", tolerant, wish)
			w.lands("a-0", "gpumem=400", tolerant, wish)
		})
	}
}

// naiveFit tries every way to give each container one GPU.
func naiveFit(gpus []ledger.GPU, wants []api.ContainerRequest) bool {
	if len(wants) == 0 {
		return true
	}
	for i := range gpus {
		trial := slices.Clone(gpus)
		if trial[i].Used = trial[i].Used.Plus(wants[0].On(&gpus[i].GPU).Usage()); gpus[i].Holds(trial[i].Used) && naiveFit(trial, wants[1:]) {
			return true
		}
	}
	return false
}

func TestNoPolicyOverbooksOrRefusesAPodThatFits(t *testing.T) {
	for _, policy := range []api.Policy{api.Compact, api.Binpack, api.Spread} {
		rng := rand.New(rand.NewPCG(7, 7))
		w := newWorld(t, policy, Node("a", 3, 1000), Node("b", 2, 2400, func(g *api.GPU) { g.Slots = 3 }))
		placed := 0
		for range 1500 {
			var containers []corev1.Container
			for i := range 1 + rng.IntN(3) {
				containers = append(containers, Container(fmt.Sprint("c", i), fmt.Sprintf("gpumem=%d gpucores=%d", 1+rng.IntN(900), 1+rng.IntN(60))))
			}
			wants := w.pod("", Containers(containers...)).Request.Containers
			fits := slices.ContainsFunc(w.Nodes(), func(n *ledger.Node) bool { return naiveFit(n.GPUs, wants) })
			if got := w.place("", Containers(containers...)); fits == strings.HasPrefix(got, "needs") {
				t.Fatalf("%s: a search of every way says %t, and the answer is %s", policy, fits, got)
			}
			for _, n := range w.Nodes() {
				if slices.ContainsFunc(n.GPUs, func(g ledger.GPU) bool { return !g.Holds(g.Used) }) {
					t.Fatalf("%s overbooks %+v", policy, n.GPUs)
				}
				if len(n.Pods) > 0 && rng.IntN(4) == 0 {
					w.RemovePod(n.Pods[rng.IntN(len(n.Pods))].UID)
					placed++
				}
			}
		}
		if placed < 300 {
			t.Errorf("only %d pods came and went", placed)
		}
	}
}

func TestPreemptionPrefersUnimportantAndThenFewVictims(t *testing.T) {
	w := newWorld(t, api.Binpack, Node("a", 3, 1000))
	w.place("gpumem=1000"+on("a-0"), priority(5))
	for _, size := range []string{"300", "300", "400"} {
		w.place("gpumem="+size+on("a-1"), priority(1))
	}
	w.place("gpumem=500"+on("a-2"), priority(1))
	w.place("gpumem=500"+on("a-2"), priority(9))
	for annotations, want := range map[string]string{"gpumem=500": "[p5]", "gpumem=700": "[p3 p4]", "gpu=2 gpumem=400": "[p4 p5]", "gpu=2": "[p1 p2 p3 p4]", "gpu=3": "[]"} {
		var names []string
		if plan := placement.Preempt(w.Cluster, w.pod(annotations, priority(9)), w.policies); plan != nil {
			for _, victim := range plan.Victims {
				names = append(names, victim.Name)
			}
		}
		if slices.Sort(names); fmt.Sprint(names) != want {
			t.Errorf("%s evicts %v, want %s", annotations, names, want)
		}
	}
}

func TestRequiredPluginsKeepThePodsOwn(t *testing.T) {
	const key = requiredPluginsKey
	long := strings.Repeat("n", 54)
	pod := Pod("p", key+"=[a] "+key+"/container.own=[b,gpuslice]", Containers(Container("own", "gpu=1"), Container("plain", "gpu=1"), Container(long, "gpu=1"), Container("none", "")))
	request, _ := api.DefaultParser().Parse(pod)
	got, err := requiredPlugins(pod, request)
	want := map[string]string{key + "/container.own": `["b","gpuslice"]`, key + "/container.plain": `["a","gpuslice"]`, key + "/pod": `["a","gpuslice"]`}
	if fmt.Sprint(got) != fmt.Sprint(want) || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
}

// BenchmarkDecision has 5,000 nodes of 8 GPUs and 100,000 bound pods of 40 sizes.
func BenchmarkDecision(b *testing.B) {
	rng := rand.New(rand.NewPCG(1, 1))
	size := func() string { return fmt.Sprintf("gpumem=%d gpucores=%d", 1024*(1+rng.IntN(20)), 10*rng.IntN(2)) }
	w := newWorld(b, api.Compact)
	for i := range 5000 {
		name := fmt.Sprintf("n%04d", i)
		w.Apply(condense(Node(name, 8, 81920)), false)
		for range 20 {
			pod := w.pod(size(), Limits("cpu=1 memory=4Gi"), Labels(fmt.Sprintf("app=a%d team=t%d", w.made/50, w.made/5000)))
			slice := pod.Request.Containers[0].On(&w.Node(name).GPUs[rng.IntN(8)].GPU)
			w.SetPod(pod.With(api.Grant{Node: name, Containers: map[string][]api.Slice{"main": {slice}}}, &pod.Object.Spec))
		}
	}
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	for _, policy := range []api.Policy{api.Compact, api.Binpack, api.Spread} {
		b.Run(string(policy), func(b *testing.B) {
			w.policies = Settings{NodePolicy: policy, GPUPolicy: policy}.policies()
			for b.Loop() {
				if got := w.place(size(), Limits("cpu=1 memory=4Gi")); strings.HasPrefix(got, "needs") {
					b.Fatal(got)
				}
			}
			b.ReportMetric(float64(memory.HeapAlloc)/(1<<20), "MiB-live")
		})
	}
}
