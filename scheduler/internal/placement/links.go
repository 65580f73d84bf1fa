package placement

import (
	"iter"
	"math/bits"

	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// gpuSet has a bit for each GPU of a node.
type gpuSet uint64

func (s gpuSet) has(index int) bool { return s&(1<<index) != 0 }

func (s gpuSet) members() iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := uint64(s); rest != 0 && yield(bits.TrailingZeros64(rest)); {
			rest &= rest - 1
		}
	}
}

func (s gpuSet) oneNUMA(n *ledger.Node) bool {
	first := n.GPUs[bits.TrailingZeros64(uint64(s))].NUMA
	for index := range s.members() {
		if n.GPUs[index].NUMA != first {
			return false
		}
	}
	return true
}

// linkScore sums over pairs of GPUs. One NVLink outweighs any number of shared NUMA nodes.
type linkScore int64

const (
	sameNUMAPair linkScore = 1
	nvLinkPair   linkScore = 1 << 16

	// maxLinkSteps covers every set on a node of 16 GPUs. Larger nodes get the best set found.
	maxLinkSteps = 1 << 16
)

func pairs(gpus int) linkScore { return linkScore(gpus * (gpus - 1) / 2) }

func bestPair(n *ledger.Node) linkScore {
	if n.HasLinks {
		return nvLinkPair + sameNUMAPair
	}
	return sameNUMAPair
}

// linksTo scores the pairs that one more GPU would add to the set.
func (s gpuSet) linksTo(n *ledger.Node, index int) linkScore {
	g := &n.GPUs[index]
	score := nvLinkPair * linkScore(bits.OnesCount64(g.Links&uint64(s)))
	for other := range s.members() {
		if n.GPUs[other].NUMA == g.NUMA {
			score += sameNUMAPair
		}
	}
	return score
}

func (s gpuSet) links(n *ledger.Node) linkScore {
	var score linkScore
	for index := range s.members() {
		score += (s & (1<<index - 1)).linksTo(n, index)
	}
	return score
}

// bestLinked returns the best-linked count of the candidates, or 0 if there are too few. Of
// equal sets it returns the one that comes first in the candidates' order.
func bestLinked(n *ledger.Node, candidates []candidate, count int, sameNUMA bool) gpuSet {
	if len(candidates) < count {
		return 0
	}
	if count == 1 {
		return 1 << candidates[0].index
	}
	var best gpuSet
	top, steps := linkScore(-1), 0
	var grow func(set gpuSet, size, from int, score linkScore)
	grow = func(set gpuSet, size, from int, score linkScore) {
		if size == count {
			best, top = set, max(top, score)
			return
		}
		for i := from; i <= len(candidates)-(count-size) && steps < maxLinkSteps; i++ {
			steps++
			index := candidates[i].index
			next, gained := set|1<<index, score+set.linksTo(n, index)
			if gained+(pairs(count)-pairs(size+1))*bestPair(n) > top && (!sameNUMA || next.oneNUMA(n)) {
				grow(next, size+1, i+1, gained)
			}
		}
	}
	grow(0, 0, 0, 0)
	return best
}

// subsets yields every set of count candidates, in the candidates' order.
func subsets(candidates []candidate, count int) iter.Seq[gpuSet] {
	return func(yield func(gpuSet) bool) {
		var grow func(set gpuSet, missing, from int) bool
		grow = func(set gpuSet, missing, from int) bool {
			if missing == 0 {
				return yield(set)
			}
			for i := from; i <= len(candidates)-missing; i++ {
				if !grow(set|1<<candidates[i].index, missing-1, i+1) {
					return false
				}
			}
			return true
		}
		grow(0, count, 0)
	}
}
