//go:build linux && cgo

package nriplugin

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/gpuslice/gpuslice/internal/files"
	"github.com/gpuslice/gpuslice/nri-plugin/internal/driver"
)

// health remembers each GPU's last fault. It is kept on disk, since the driver reports an XID
// only once, and a restart of ours must not end a quiet period.
type health struct {
	path  string
	quiet time.Duration
	gpus  map[string]gpuHealth
}

type gpuHealth struct {
	Reason string    `json:"reason,omitempty"`
	At     time.Time `json:"at,omitzero"`
	// Uncorrected is the ECC count that has been acted on.
	Uncorrected uint64 `json:"uncorrected,omitempty"`
}

func loadHealth(config *Config) *health {
	h := &health{path: filepath.Join(config.StateDir, "health.json"), quiet: config.QuietPeriod}
	if content, err := os.ReadFile(h.path); err == nil {
		if err := json.Unmarshal(content, &h.gpus); err != nil {
			slog.Warn("earlier GPU faults are forgotten", "file", h.path, "error", err)
		}
	}
	if h.gpus == nil {
		h.gpus = map[string]gpuHealth{}
	}
	return h
}

func (h *health) observe(cards []driver.Card, xids []driver.XID, now time.Time) {
	before := maps.Clone(h.gpus)
	for _, card := range cards {
		g := h.gpus[card.UUID]
		switch {
		case card.UUID == "":
			continue
		case card.Err != nil:
			g.Reason, g.At = card.Err.Error(), now
		case card.Uncorrected > g.Uncorrected:
			g = gpuHealth{"an uncorrectable ECC error", now, card.Uncorrected}
		default:
			g.Uncorrected = card.Uncorrected // A reset of the GPU sets it back.
			g.Reason = h.fault(card.UUID, now)
		}
		h.gpus[card.UUID] = g
	}
	for _, xid := range xids {
		h.gpus[xid.UUID] = gpuHealth{fmt.Sprintf("fatal XID %d", xid.Code), now, h.gpus[xid.UUID].Uncorrected}
	}
	if maps.Equal(before, h.gpus) {
		return
	}
	content, err := json.Marshal(h.gpus)
	if err == nil {
		err = files.Replace(h.path, content, 0o600, files.Volatile)
	}
	if err != nil {
		slog.Warn("a restart would forget GPU faults", "error", err)
	}
}

// fault returns why a GPU is withdrawn, or "" once it has been quiet for long enough.
func (h *health) fault(uuid string, now time.Time) string {
	if g := h.gpus[uuid]; now.Sub(g.At) <= h.quiet {
		return g.Reason
	}
	return ""
}
