// Package ledger is the scheduler's view of the cluster: who holds which slice, and all else
// that placement reads. It does no I/O and takes no locks.
package ledger

import (
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuslice/gpuslice/api"
)

// Cluster is derived from the API server's objects, one change at a time.
//
// Invariant: every sum and index equals what a recount of the pods would give, in whatever
// order pods and nodes came and went.
type Cluster struct {
	// nodes also holds names that only pods refer to so far. listed holds the others, by name.
	nodes  map[string]*Node
	listed []*Node
	// Keyed by UID: a StatefulSet reuses a name while the old pod still holds its slice.
	pods         map[types.UID]*Pod
	byLabel      map[label]map[*Pod]struct{}
	withAffinity map[*Pod]struct{}
	priorities   map[int32]int
	claimUsers   map[types.NamespacedName]int
	charges      map[string]map[scope]api.Usage
	softTainted  int
	mix          map[Shape]ShapeCount
	changes      uint64

	// Names and MemoryFactor say how quotas are spelt.
	names        api.Names
	memoryFactor api.MiB
	quotas       map[string]map[string]*Quota
	budgets      map[string]map[string]*Budget
	namespaces   map[string]map[string]string

	Storage Storage
}

// New returns an empty cluster.
func New(parser api.Parser) *Cluster {
	return &Cluster{
		nodes:        map[string]*Node{},
		pods:         map[types.UID]*Pod{},
		byLabel:      map[label]map[*Pod]struct{}{},
		withAffinity: map[*Pod]struct{}{},
		priorities:   map[int32]int{},
		claimUsers:   map[types.NamespacedName]int{},
		charges:      map[string]map[scope]api.Usage{},
		mix:          map[Shape]ShapeCount{},
		names:        parser.Names,
		memoryFactor: max(parser.HAMiMemoryFactor, 1),
		quotas:       map[string]map[string]*Quota{},
		budgets:      map[string]map[string]*Budget{},
		namespaces:   map[string]map[string]string{},
		Storage:      newStorage(),
	}
}

// Nodes returns the nodes in order of name. The caller must not change the slice.
func (c *Cluster) Nodes() []*Node { return c.listed }

// Node returns a node, or nil if the API server has none of that name.
func (c *Cluster) Node(name string) *Node {
	if n := c.nodes[name]; n != nil && n.NodeInfo != nil {
		return n
	}
	return nil
}

// Pod returns a pod that is on a node, or nil.
func (c *Cluster) Pod(uid types.UID) *Pod { return c.pods[uid] }

// Pods yields every pod that is on a node, in no order.
func (c *Cluster) Pods() iter.Seq[*Pod] { return maps.Values(c.pods) }

// PodsWithAffinity yields the pods that have any pod affinity or anti-affinity.
func (c *Cluster) PodsWithAffinity() iter.Seq[*Pod] { return maps.Keys(c.withAffinity) }

// ClaimUsers counts the pods that mount a claim.
func (c *Cluster) ClaimUsers(claim types.NamespacedName) int { return c.claimUsers[claim] }

// HasSoftTaints reports whether any node has a PreferNoSchedule taint.
func (c *Cluster) HasSoftTaints() bool { return c.softTainted > 0 }

// NamespaceLabels returns a namespace's labels.
func (c *Cluster) NamespaceLabels(name string) map[string]string { return c.namespaces[name] }

// LowestPriority returns the priority of the least important pod.
func (c *Cluster) LowestPriority() int32 {
	lowest := int32(math.MaxInt32)
	for priority := range c.priorities {
		lowest = min(lowest, priority)
	}
	return lowest
}

func (c *Cluster) slot(name string) *Node {
	n := c.nodes[name]
	if n == nil {
		n = &Node{name: name}
		c.nodes[name] = n
	}
	return n
}

func (c *Cluster) dropIfUnused(n *Node) {
	if n.NodeInfo == nil && len(n.Pods) == 0 && !n.Silent {
		delete(c.nodes, n.name)
	}
}

// setNode adds or replaces a node, or removes it if info is nil. Its pods stay.
func (c *Cluster) setNode(name string, info *NodeInfo) {
	n := c.slot(name)
	at, found := slices.BinarySearchFunc(c.listed, name, func(n *Node, name string) int { return strings.Compare(n.name, name) })
	switch {
	case info != nil && !found:
		c.listed = slices.Insert(c.listed, at, n)
	case info == nil && found:
		c.listed = slices.Delete(c.listed, at, at+1)
	}
	c.softTainted += info.softTaints() - n.softTaints()
	n.setInfo(info)
	c.changes++
	c.dropIfUnused(n)
}

// SetSilent records whether a node's plugin has stopped renewing its Lease.
func (c *Cluster) SetSilent(name string, silent bool) {
	n := c.slot(name)
	n.Silent = silent
	c.dropIfUnused(n)
}

// SetPod books a pod on its node, in place of any earlier version. The pod must not change
// afterwards.
func (c *Cluster) SetPod(p *Pod) {
	c.RemovePod(p.UID)
	c.pods[p.UID] = p
	c.slot(p.Node).Add(p)
	c.index(p)
	c.count(p, +1)
}

// RemovePod frees what a pod holds, and returns it, or nil if it held nothing.
func (c *Cluster) RemovePod(uid types.UID) *Pod {
	p := c.pods[uid]
	if p == nil {
		return nil
	}
	delete(c.pods, uid)
	n := c.nodes[p.Node]
	n.Remove(p)
	c.dropIfUnused(n)
	c.unindex(p)
	c.count(p, -1)
	return p
}

func (c *Cluster) count(p *Pod, delta int) {
	addCount(c.priorities, p.Priority, delta)
	for _, claim := range p.Claims {
		addCount(c.claimUsers, types.NamespacedName{Namespace: p.Namespace, Name: claim}, delta)
	}
	if len(p.Holds) > 0 {
		c.charge(p, delta)
		c.countShape(p, delta)
	}
	c.changes++
}

func addCount[K comparable, V ~int | ~int64](counts map[K]V, key K, delta V) {
	if counts[key] += delta; counts[key] == 0 {
		delete(counts, key)
	}
}

// put stores a value in a map of maps. It leaves no empty inner map behind.
func put[K, L comparable, V any](outer map[K]map[L]V, key K, inner L, value V, gone bool) {
	switch {
	case gone:
		if delete(outer[key], inner); len(outer[key]) == 0 {
			delete(outer, key)
		}
	case outer[key] == nil:
		outer[key] = map[L]V{inner: value}
	default:
		outer[key][inner] = value
	}
}
