package constraint

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// spread is a pod's topology spread constraints of one kind, hard or soft.
type spread struct {
	namespace string
	affinity  Rule
	taints    taints
	terms     []*spreadTerm
}

type spreadTerm struct {
	corev1.TopologySpreadConstraint
	selector labels.Selector
	// self is 1 if the pod would count once placed.
	self int
	// pods counts the matching pods in every eligible domain, empty ones too.
	pods map[string]int
	// The two lowest counts. A trial changes one domain, so they give the minimum of the others.
	lowest, second int
	lowestDomain   string
}

func newSpread(c *ledger.Cluster, p *Pod) Rule {
	if s := countSpread(c, p, corev1.DoNotSchedule); s != nil {
		return s
	}
	return nil
}

func countSpread(c *ledger.Cluster, p *Pod, action corev1.UnsatisfiableConstraintAction) *spread {
	var terms []*spreadTerm
	for _, constraint := range p.Object.Spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable == action {
			terms = append(terms, newSpreadTerm(constraint, p.Labels))
		}
	}
	if len(terms) == 0 {
		return nil
	}
	s := &spread{p.Namespace, newNodeAffinity(p.Object), newTaints(p), terms}
	for _, t := range terms {
		for _, n := range c.Nodes() {
			if s.eligible(t, n) {
				t.pods[n.Labels[t.TopologyKey]] = 0
			}
		}
		for other, n := range c.Select(t.selector) {
			s.countIn(t, other, n, 1)
		}
		t.findLowest()
	}
	return s
}

func newSpreadTerm(constraint corev1.TopologySpreadConstraint, own labels.Set) *spreadTerm {
	t := &spreadTerm{TopologySpreadConstraint: constraint, selector: ledger.Selector(constraint.LabelSelector), pods: map[string]int{}}
	// API servers before 1.34 leave matchLabelKeys to the scheduler.
	for _, key := range constraint.MatchLabelKeys {
		if value, ok := own[key]; ok {
			requirements, _ := labels.SelectorFromSet(labels.Set{key: value}).Requirements()
			t.selector = t.selector.Add(requirements...)
		}
	}
	if t.selector.Matches(own) {
		t.self = 1
	}
	return t
}

func (s *spread) hasLabels(n *ledger.Node) bool {
	return !slices.ContainsFunc(s.terms, func(t *spreadTerm) bool { return !labels.Set(n.Labels).Has(t.TopologyKey) })
}

func (s *spread) eligible(t *spreadTerm, n *ledger.Node) bool {
	ignoreAffinity := s.affinity == nil || t.NodeAffinityPolicy != nil && *t.NodeAffinityPolicy == corev1.NodeInclusionPolicyIgnore
	honorTaints := t.NodeTaintsPolicy != nil && *t.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor
	return s.hasLabels(n) && (ignoreAffinity || s.affinity.Check(n) == "") && (!honorTaints || s.taints.untolerated(n) == nil)
}

// countIn follows kube-scheduler in that an empty selector counts no pod.
func (s *spread) countIn(t *spreadTerm, p *ledger.Pod, n *ledger.Node, delta int) {
	if p.Namespace == s.namespace && !p.Leaving && !t.selector.Empty() && t.selector.Matches(labels.Set(p.Labels)) && s.eligible(t, n) {
		t.pods[n.Labels[t.TopologyKey]] += delta
	}
}

func (s *spread) count(p *ledger.Pod, n *ledger.Node, delta int) {
	for _, t := range s.terms {
		s.countIn(t, p, n, delta)
	}
}

func (t *spreadTerm) findLowest() {
	t.lowest, t.second = math.MaxInt32, math.MaxInt32
	for domain, pods := range t.pods {
		if pods < t.lowest {
			t.lowest, t.second, t.lowestDomain = pods, t.lowest, domain
		} else {
			t.second = min(t.second, pods)
		}
	}
}

func (t *spreadTerm) skew(domain string) int {
	floor := t.lowest
	if domain == t.lowestDomain {
		floor = t.second
	}
	if t.MinDomains != nil && len(t.pods) < int(*t.MinDomains) {
		floor = 0
	}
	return t.pods[domain] + t.self - min(floor, t.pods[domain])
}

func (s *spread) Check(n *ledger.Node) Miss {
	if !s.hasLabels(n) {
		return "no label for the topology spread"
	}
	for _, t := range s.terms {
		if t.skew(n.Labels[t.TopologyKey]) > int(t.MaxSkew) {
			return "too much skew for the topology spread"
		}
	}
	return ""
}

// preferredSpread favours the domains with the fewest matching pods. A node outside every
// domain comes last.
func preferredSpread(c *ledger.Cluster, p *Pod) scorer {
	s := countSpread(c, p, corev1.ScheduleAnyway)
	if s == nil {
		return nil
	}
	worst := int64(-1)
	for _, t := range s.terms {
		most := 0
		for _, pods := range t.pods {
			most = max(most, pods)
		}
		worst -= int64(most)
	}
	return func(n *ledger.Node) int64 {
		if !s.hasLabels(n) {
			return worst
		}
		var score int64
		for _, t := range s.terms {
			score -= int64(t.pods[n.Labels[t.TopologyKey]])
		}
		return score
	}
}
