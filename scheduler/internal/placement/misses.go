package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/internal/text"
	"github.com/gpuslice/gpuslice/scheduler/internal/constraint"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// Reason is the reason of a waiting pod's PodScheduled condition.
type Reason string

const (
	// Unschedulable means no room. Autoscalers look for it.
	Unschedulable Reason = "Unschedulable"
	// QuotaExceeded means that more nodes wouldn't help.
	QuotaExceeded Reason = "QuotaExceeded"
	// InvalidRequest means that the pod must be corrected.
	InvalidRequest Reason = "InvalidRequest"
	// Unsupported means that the pod has a hard constraint that no rule implements.
	Unsupported Reason = "Unsupported"
)

const (
	noGPUs    constraint.Miss = "no GPUs"
	noGPURoom constraint.Miss = "no GPU with room"
	notAtOnce constraint.Miss = "no room for all of the containers at once"

	// maxGroups keeps a message short on a cluster where every node has a reason of its own.
	maxGroups = 6
)

// Misses says why a pod has no place.
type Misses struct {
	Reason Reason
	// Blocked is set if no node could help. Otherwise Groups covers every node.
	Blocked string
	Needs   string
	Groups  []Group
	// Shared says that a change on one node, or to another object, may make room on another.
	Shared bool

	// These count the GPUs of the nodes that fail for lack of GPU room.
	gpus                   [gpuMisses]int
	largestGap, largestGPU api.MiB
}

// Group is the nodes that fail for one reason.
type Group struct {
	Miss  constraint.Miss
	Nodes []string
}

func (d *decision) explain() *Misses {
	m := &Misses{
		Reason: Unschedulable, Needs: Needs(d.pod.Request),
		Shared: len(d.shared.Rules) > 0 || d.gpus.allowed != noQuota(),
	}
	groups := map[constraint.Miss]int{}
	for _, n := range d.cluster.Nodes() {
		miss := d.check(n, m)
		at, ok := groups[miss]
		if !ok {
			at, groups[miss] = len(m.Groups), len(m.Groups)
			m.Groups = append(m.Groups, Group{Miss: miss})
		}
		m.Groups[at].Nodes = append(m.Groups[at].Nodes, n.Name)
	}
	slices.SortStableFunc(m.Groups, func(a, b Group) int { return cmp.Compare(len(b.Nodes), len(a.Nodes)) })
	if m.gpus[gpuOverQuota] > 0 {
		m.Reason = QuotaExceeded
	}
	return m
}

// check gives the most telling reason why a node doesn't fit, and counts its GPUs in m.
func (d *decision) check(n *ledger.Node, m *Misses) constraint.Miss {
	if miss := d.pod.Static.Check(n); miss != "" {
		return miss
	}
	if miss := d.gpus.why(n, m); miss != "" {
		return miss
	}
	return cmp.Or(d.pod.Room.Check(n), d.shared.Rules.Check(n))
}

func (f *fitter) why(n *ledger.Node, m *Misses) constraint.Miss {
	switch {
	case len(f.wants) == 0:
		return ""
	case n.Closed() != "":
		return constraint.Miss(n.Closed())
	case len(n.GPUs) == 0:
		return noGPUs
	}
	for _, w := range f.wants {
		var counts [gpuMisses]int
		var gap, size api.MiB
		for i := range n.GPUs {
			g := &n.GPUs[i]
			miss := f.check(&w.Request, g, g.Used)
			counts[miss]++
			switch miss {
			case gpuTooFull:
				gap = max(gap, g.LargestSlice(g.Used))
			case gpuTooSmall:
				size = max(size, min(g.Physical, g.Memory))
			default:
			}
		}
		if counts[gpuFits] >= w.GPUs {
			continue
		}
		for miss, count := range counts {
			m.gpus[miss] += count
		}
		m.largestGap, m.largestGPU = max(m.largestGap, gap), max(m.largestGPU, size)
		if counts[gpuFits] == 0 {
			return noGPURoom
		}
		return constraint.Miss(fmt.Sprintf("only %s with room", text.Count(counts[gpuFits], "GPU")))
	}
	return f.whyNotTogether(n, m)
}

// whyNotTogether is for a node where each container alone finds enough GPUs.
func (f *fitter) whyNotTogether(n *ledger.Node, m *Misses) constraint.Miss {
	if f.fit(n) {
		return ""
	}
	unlimited := *f
	if unlimited.allowed = noQuota(); f.allowed != noQuota() && unlimited.fit(n) {
		m.Reason = QuotaExceeded
		return "GPUs too large for the quota"
	}
	if len(f.wants) == 1 {
		return "too few GPUs with room in one NUMA node"
	}
	return notAtOnce
}

// Needs says what a pod asks for, to follow the word "needs".
func Needs(r api.PodRequest) string {
	switch len(r.Containers) {
	case 0:
		return "no GPU"
	case 1:
		return r.Containers[0].String()
	}
	var parts []string
	for _, c := range r.Containers[:min(len(r.Containers), maxGroups)] {
		parts = append(parts, fmt.Sprintf("%s for %s", c.Request, c.Name))
	}
	if more := len(r.Containers) - maxGroups; more > 0 {
		parts = append(parts, "slices for "+text.Count(more, "more container"))
	}
	return strings.Join(parts, ", and ")
}

// String is the message of the pod's condition.
func (m *Misses) String() string {
	if m.Blocked != "" {
		return m.Blocked
	}
	if len(m.Groups) == 0 {
		return fmt.Sprintf("needs %s; the cluster has no nodes", m.Needs)
	}
	var parts []string
	for _, g := range m.Groups[:min(len(m.Groups), maxGroups)] {
		where := text.Count(len(g.Nodes), "node")
		if len(g.Nodes) == 1 {
			where = "node " + g.Nodes[0]
		}
		parts = append(parts, fmt.Sprintf("%s: %s", where, g.Miss))
	}
	if more := len(m.Groups) - maxGroups; more > 0 {
		parts = append(parts, text.Count(more, "more reason"))
	}
	if gpus := m.describeGPUs(); gpus != "" {
		parts = append(parts, gpus)
	}
	return fmt.Sprintf("needs %s; %s%s", m.Needs, strings.Join(parts, "; "), m.advice())
}

func (m *Misses) describeGPUs() string {
	var parts []string
	for miss := gpuFits + 1; miss < gpuMisses; miss++ {
		if m.gpus[miss] == 0 {
			continue
		}
		part := fmt.Sprintf("%s %s", text.Count(m.gpus[miss], "GPU"), miss)
		switch miss {
		case gpuTooFull:
			part += fmt.Sprintf(" (largest gap %s)", m.largestGap)
		case gpuTooSmall:
			part += fmt.Sprintf(" (the largest has %s)", m.largestGPU)
		default:
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}

func (m *Misses) advice() string {
	switch {
	case m.Reason == QuotaExceeded:
		return ". Ask for less, end other pods, or raise the ResourceQuota"
	case m.gpus[gpuInUse]+m.gpus[gpuTooFull]+m.gpus[gpuNoCores]+m.gpus[gpuNoSlot] > 0:
		return ". Ask for less, or wait: it starts when there is room"
	case m.gpus[gpuTooSmall] > 0:
		return ". No slice exceeds one GPU: ask for less, or for several GPUs"
	case m.gpus[gpuFits] > 0:
		return ". Ask for fewer GPUs"
	case m.gpus[gpuNotSelected] > 0:
		return ". Compare the pod's models and UUIDs with gpuslice status"
	case len(m.Groups) == 1 && m.Groups[0].Miss == noGPUs:
		return ". Check that the gpuslice plugin runs on the GPU nodes"
	}
	return ""
}

// Gist is equal for two results that differ only in counts, amounts and nodes. A pod's
// condition is rewritten only when it changes, so a busy cluster causes no stream of writes.
func (m *Misses) Gist() string {
	var kinds []string
	for _, g := range m.Groups {
		if miss := string(g.Miss); strings.HasSuffix(miss, "with room") {
			kinds = append(kinds, string(noGPURoom))
		} else {
			kinds = append(kinds, miss)
		}
	}
	slices.Sort(kinds)
	blocked := m.Blocked
	if m.Reason == QuotaExceeded {
		blocked, _, _ = strings.Cut(blocked, ", with ")
	}
	return fmt.Sprint(m.Reason, blocked, m.Needs, slices.Compact(kinds), m.advice())
}
