package ledger

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/internal/fixture"
)

func randomPod(rng *rand.Rand) *corev1.Pod {
	name, node := fmt.Sprint("p", rng.IntN(30)), fmt.Sprint("n", rng.IntN(4))
	pod := fixture.Pod(name, "", fixture.Limits(fmt.Sprint("cpu=", rng.IntN(4))), fixture.Labels(fmt.Sprint("app=", rng.IntN(3))), fixture.Init("side", "", rng.IntN(2) == 0))
	pod.UID, pod.Spec.NodeName = types.UID(name), node
	pod.Status.Phase = []corev1.PodPhase{corev1.PodRunning, corev1.PodRunning, corev1.PodPending, corev1.PodFailed}[rng.IntN(4)]
	grant := api.Grant{PodUID: pod.UID, Node: node, Containers: map[string][]api.Slice{}}
	for _, container := range []string{"main", "side"} {
		grant.Containers[container] = []api.Slice{{UUID: fmt.Sprintf("GPU-%s-%d", node, rng.IntN(3)), Memory: api.MiB(1 + rng.IntN(100)), Cores: api.Percent(rng.IntN(10))}}
	}
	if rng.IntN(8) == 0 {
		grant.PodUID = "a copy"
	}
	pod.Annotations[api.GrantAnnotation] = grant.Encode()
	return pod
}

func TestTheLedgerEqualsARecountAfterEveryRandomEvent(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	c := New(api.DefaultParser())
	pods, nodes := map[string]corev1.Pod{}, map[string]*corev1.Node{}
	for range 3000 {
		gone := rng.IntN(3) == 0
		if rng.IntN(5) == 0 {
			node := fixture.Node(fmt.Sprint("n", rng.IntN(4)), 1+rng.IntN(3), 1000)
			c.Apply(NewNodeInfo(node), gone)
			set(nodes, node.Name, node, gone)
		} else {
			pod := randomPod(rng)
			c.Apply(NewPod(pod), gone)
			set(pods, pod.Name, *pod, gone || pod.Status.Phase == corev1.PodFailed)
		}
		used, err := fixture.Recount(slices.Collect(maps.Values(pods)))
		if err != nil {
			t.Fatal(err)
		}
		var names []string
		for _, n := range c.Nodes() {
			names = append(names, n.Name)
			var cpu Millicores
			for _, pod := range pods {
				if pod.Spec.NodeName == n.Name {
					cpu += Millicores(pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue())
				}
			}
			if n.Requested.CPU != cpu || slices.ContainsFunc(n.GPUs, func(g GPU) bool { return g.Used != used[g.UUID] }) {
				t.Fatalf("node %s has %d CPU and %+v; a recount gives %d and %+v", n.Name, n.Requested.CPU, n.GPUs, cpu, used)
			}
		}
		selected := 0
		for range c.Select(labels.SelectorFromSet(labels.Set{"app": "1"})) {
			selected++
		}
		for _, pod := range pods {
			if pod.Labels["app"] == "1" && nodes[pod.Spec.NodeName] != nil {
				selected--
			}
		}
		if selected != 0 || !slices.Equal(names, slices.Sorted(maps.Keys(nodes))) {
			t.Fatalf("the selection is off by %d, and the nodes are %v", selected, names)
		}
	}
	for _, pod := range pods {
		c.RemovePod(pod.UID)
	}
	for _, node := range nodes {
		c.Apply(NewNodeInfo(node), true)
	}
	if c.listed, c.changes = nil, 0; !reflect.DeepEqual(c, New(api.DefaultParser())) {
		t.Errorf("something has leaked: %+v", c)
	}
}

func TestOnlyAnUnreadableGrantFromTheSchedulerClosesANode(t *testing.T) {
	for grant, closed := range map[string]bool{`{"v":2,"podUID":"the-uid"}`: true, `garbage`: false} {
		c, pod := New(api.DefaultParser()), fixture.Pod("p", api.GrantAnnotation+"="+grant)
		pod.UID, pod.Spec.NodeName = "the-uid", "n"
		c.Apply(NewNodeInfo(fixture.Node("n", 1, 1000)), false)
		c.Apply(NewPod(pod), false)
		if got := c.Node("n").Closed(); (got != "") != closed {
			t.Errorf("%s: closed is %q", grant, got)
		}
	}
}
