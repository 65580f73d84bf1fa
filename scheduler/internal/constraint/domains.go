package constraint

import "github.com/gpuslice/gpuslice/scheduler/internal/ledger"

// domains holds a number for each topology domain: by node label, then by its value.
type domains map[string]map[string]int64

// add passes over a node without the label, which is in no domain.
func (d domains) add(n *ledger.Node, key string, delta int64) {
	value, ok := n.Labels[key]
	if !ok {
		return
	}
	if d[key] == nil {
		d[key] = map[string]int64{}
	}
	if d[key][value] += delta; d[key][value] == 0 {
		delete(d[key], value)
	}
	if len(d[key]) == 0 {
		delete(d, key)
	}
}

// sum adds up the domains that a node is in.
func (d domains) sum(n *ledger.Node) int64 {
	var sum int64
	for key, values := range d {
		if value, ok := n.Labels[key]; ok {
			sum += values[value]
		}
	}
	return sum
}
