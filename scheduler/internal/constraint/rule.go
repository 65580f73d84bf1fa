// Package constraint holds Kubernetes' own scheduling rules, one to a file. They read a
// [ledger.Cluster] and change nothing in it.
package constraint

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/nodedeclaredfeatures"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// Miss says why a pod doesn't fit a node, in words that " on 3 nodes" can follow. It is empty
// if the pod fits.
type Miss string

// Rule is a hard constraint, prepared for one pod.
type Rule interface {
	Check(n *ledger.Node) Miss
}

// counter is a rule that counts pods across nodes.
type counter interface {
	count(p *ledger.Pod, n *ledger.Node, delta int)
}

// Rules is a pod's hard constraints.
type Rules []Rule

// Check returns the first miss.
func (rules Rules) Check(n *ledger.Node) Miss {
	for _, r := range rules {
		if miss := r.Check(n); miss != "" {
			return miss
		}
	}
	return ""
}

// Suppose tells the rules that a pod has come to a node (+1) or left it (-1), for a trial.
// Until that is undone they may be asked about that node only.
func (rules Rules) Suppose(p *ledger.Pod, n *ledger.Node, delta int) {
	for _, r := range rules {
		if c, ok := r.(counter); ok {
			c.count(p, n, delta)
		}
	}
}

// Pod is a pod to be placed, with the rules that don't depend on the rest of the cluster.
type Pod struct {
	*ledger.Pod
	Object  *corev1.Pod
	Request api.PodRequest
	// Features are those that the kubelet must declare.
	Features nodedeclaredfeatures.FeatureSet
	// Static rules read only the Node object, so no eviction can satisfy them.
	Static Rules
	// Room rules also read the node's own pods.
	Room Rules
}

// NewPod prepares a pod whose request has been parsed.
func NewPod(object *corev1.Pod, request api.PodRequest, parser api.Parser) *Pod {
	p := &Pod{Pod: ledger.NewPod(object), Object: object, Request: request}
	p.Static = present(newTaints(p), newNodeAffinity(object), newFeatures(p))
	p.Room = present(newResources(p.Resources, parser), newPorts(p.Ports))
	return p
}

// Shared is the rules that depend on other nodes' pods or on other objects. They hold for one
// decision.
type Shared struct {
	Rules   Rules
	Volumes *Volumes
}

// NewShared prepares the shared rules. An error says why the pod can't run on any node yet.
func NewShared(c *ledger.Cluster, p *Pod) (Shared, error) {
	volumes, err := newVolumes(c, p)
	if err != nil {
		return Shared{}, err
	}
	s := Shared{Volumes: volumes, Rules: present(newPodAffinity(c, p), newSpread(c, p))}
	if volumes != nil {
		s.Rules = append(s.Rules, present(volumes, newZones(volumes), newSoleUse(c, volumes), newAttachLimits(volumes))...)
	}
	return s, nil
}

// present drops the rules that a pod has no use for.
func present(all ...Rule) Rules {
	var rules Rules
	for _, r := range all {
		if r != nil {
			rules = append(rules, r)
		}
	}
	return rules
}

type ruleFunc func(n *ledger.Node) Miss

func (f ruleFunc) Check(n *ledger.Node) Miss { return f(n) }
