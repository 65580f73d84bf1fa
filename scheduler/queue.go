package scheduler

import (
	"container/heap"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
	"github.com/gpuslice/gpuslice/scheduler/internal/placement"
)

const (
	// refreshEvery is how often a waiting group is tried with no cause, to keep its reason true.
	refreshEvery = 30 * time.Second
	// patience stretches retries so that they take about one part in this many of our time.
	patience = 20
)

// queue orders the pods that are due for a decision, and keeps the rest out of the way until
// something changes that could help them.
//
// Pods of one shape wait as a group, and only its first is tried. So the cost of a change grows
// with the number of shapes, not of pods.
type queue struct {
	cluster *ledger.Cluster
	entries map[types.UID]*entry
	active  entryHeap
	groups  map[shape]*group

	// What has changed since the last sweep.
	nodes  map[string]struct{}
	shared bool

	nextSweep, nextTick time.Time
}

// group is waiting pods of one shape, in queue order. While awake, its first is in the active heap.
type group struct {
	shape   shape
	entries []*entry
	awake   bool
	// gist is that of the reason that its pods were last given.
	gist string
	wakeOn
	// hints are the nodes that woke the group. If none still fits when its turn comes, another
	// pod took the room, and it goes back to sleep without a decision.
	hints []*ledger.Node
}

// wakeOn says what should wake a group.
type wakeOn struct {
	// onRoom: a node that has changed and may fit. onShared: any change. onNode: a change there.
	onRoom, onShared bool
	onNode           string
	// retryAt is when to try regardless, and earliest how soon onShared may bring that forward.
	retryAt, earliest time.Time
}

func newQueue(cluster *ledger.Cluster) *queue {
	return &queue{cluster: cluster, entries: map[types.UID]*entry{}, groups: map[shape]*group{}, nodes: map[string]struct{}{}}
}

func (q *queue) add(e *entry) {
	q.entries[e.pod.UID] = e
	heap.Push(&q.active, e)
}

func (q *queue) remove(e *entry) {
	delete(q.entries, e.pod.UID)
	if e.index >= 0 {
		heap.Remove(&q.active, e.index)
	}
	q.leaveGroup(e)
}

// leaveGroup gives the next pod of an awake group its turn.
func (q *queue) leaveGroup(e *entry) {
	g := e.group
	if g == nil {
		return
	}
	e.group = nil
	if at := slices.Index(g.entries, e); at == 0 {
		g.entries = g.entries[1:]
	} else {
		g.entries = slices.Delete(g.entries, at, at+1)
	}
	if len(g.entries) == 0 {
		delete(q.groups, g.shape)
	} else if g.awake {
		q.activate(g)
	}
}

func (q *queue) activate(g *group) {
	if g.awake = true; g.entries[0].index < 0 {
		heap.Push(&q.active, g.entries[0])
	}
}

// park makes a pod wait with others of its shape, and returns them all.
func (q *queue) park(e *entry, s shape, w wakeOn) *group {
	if e.group != nil && e.group.shape != s {
		q.leaveGroup(e)
	}
	if e.index >= 0 {
		heap.Remove(&q.active, e.index)
	}
	g := q.groups[s]
	if g == nil {
		g = &group{shape: s}
		q.groups[s] = g
	}
	if g.awake && g.entries[0].index >= 0 {
		heap.Remove(&q.active, g.entries[0].index)
	}
	if e.group == nil {
		at, _ := slices.BinarySearchFunc(g.entries, e, func(a, b *entry) int {
			if a.before(b) {
				return -1
			}
			return 1
		})
		g.entries, e.group = slices.Insert(g.entries, at, e), g
	}
	g.awake, g.wakeOn, g.hints = false, w, nil
	return g
}

// waitFor returns the wait after a decision that found no place and took the given time.
func (q *queue) waitFor(misses *placement.Misses, took time.Duration, now time.Time) wakeOn {
	pause := took * time.Duration(len(q.groups)+1) * patience
	return wakeOn{
		onRoom: misses.Blocked == "", onShared: misses.Shared,
		retryAt: now.Add(max(pause, refreshEvery)), earliest: now.Add(pause),
	}
}

func (q *queue) nodeChanged(name string) {
	if len(q.groups) > 0 {
		q.nodes[name], q.shared = struct{}{}, true
	}
}

func (q *queue) sharedChanged() { q.shared = q.shared || len(q.groups) > 0 }

// due reports whether the loop has anything to do before its next tick.
func (q *queue) due() bool { return len(q.active) > 0 || len(q.nodes) > 0 }

// tick wakes the groups whose time has come. It reports whether a tick was due.
func (q *queue) tick(now time.Time) bool {
	if now.Before(q.nextTick) {
		return false
	}
	q.nextTick = now.Add(tick * 9 / 10)
	for _, g := range q.groups {
		if q.shared && g.onShared {
			g.hurry()
		}
		if !g.awake && !g.retryAt.IsZero() && !now.Before(g.retryAt) {
			g.hints = nil
			q.activate(g)
		}
	}
	q.shared = false
	return true
}

func (g *group) hurry() {
	if g.earliest.Before(g.retryAt) {
		g.retryAt = g.earliest
	}
}

// pop returns the next pod to decide on, or nil.
func (q *queue) pop(now time.Time) *entry {
	if len(q.nodes) > 0 && !now.Before(q.nextSweep) {
		q.sweep()
		q.nextSweep = now.Add(min(time.Since(now)*patience, time.Second))
	}
	for len(q.active) > 0 {
		e := heap.Pop(&q.active).(*entry)
		g := e.group
		if g == nil || g.hints == nil || slices.ContainsFunc(g.hints, func(n *ledger.Node) bool { return n.NodeInfo != nil && placement.MayFit(n, e.pod) }) {
			return e
		}
		g.awake, g.hints = false, nil
	}
	return nil
}

// sweep wakes the groups that the changed nodes could help.
func (q *queue) sweep() {
	var changed []*ledger.Node
	for name := range q.nodes {
		if n := q.cluster.Node(name); n != nil {
			changed = append(changed, n)
		}
	}
	lowest := q.cluster.LowestPriority()
	for _, g := range q.groups {
		pod := g.entries[0].pod
		if _, ok := q.nodes[g.onNode]; ok {
			g.hints = nil
			q.activate(g)
		}
		if !g.onRoom || g.awake && g.hints == nil {
			continue
		}
		for _, n := range changed {
			if placement.MayFit(n, pod) && !slices.Contains(g.hints, n) {
				g.hints = append(g.hints, n)
			}
		}
		if g.hints != nil {
			q.activate(g)
		}
		if lowest < pod.Priority {
			g.hurry() // The freed room and a victim together may be enough.
		}
	}
	clear(q.nodes)
}

type entryHeap []*entry

func (h entryHeap) Len() int           { return len(h) }
func (h entryHeap) Less(i, j int) bool { return h[i].before(h[j]) }

func (h entryHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *entryHeap) Push(x any) {
	e := x.(*entry)
	e.index, *h = len(*h), append(*h, e)
}

func (h *entryHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last], *h, e.index = nil, (*h)[:last], -1
	return e
}
