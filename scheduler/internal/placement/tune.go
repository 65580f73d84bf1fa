package placement

import (
	"os"
	"strconv"
)

func tn(k string, d float64) float64 {
	if v, err := strconv.ParseFloat(os.Getenv(k), 64); err == nil {
		return v
	}
	return d
}

var (
	fillWorth      = tn("FILL", 0.9)
	shortageWeight = tn("SW", 2)
	shortageDecay  = tn("SD", 3)
	blockedWeight  = tn("BW", 1)
	maxScarcity    = tn("MS", 50)
	priorPods      = tn("PP", 1)
	rareShare      = tn("RS", 0.0)
	tightness      = tn("TI", 0.0001)
	byGPUs         = tn("BG", 0)
)
