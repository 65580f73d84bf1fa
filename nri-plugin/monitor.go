//go:build linux && cgo

package nriplugin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/cdi"
	"github.com/gpuslice/gpuslice/internal/files"
	"github.com/gpuslice/gpuslice/internal/logs"
	"github.com/gpuslice/gpuslice/nri-plugin/internal/driver"
)

// offer is the result of one probe. It never changes.
type offer struct {
	at time.Time
	// inventory is nil on a node with no driver or no GPU.
	inventory *api.Inventory
	rival     []corev1.ResourceName
	resized   api.Resized
	validator bool
	cards     []driver.Card
	usage     usage
	// counted is false until the runtime has told us its containers. Before that, all of their
	// memory would look foreign.
	counted bool
}

// monitor is the one goroutine that calls NVML. Each probe reads the node afresh, and then acts
// on what it found.
type monitor struct {
	*plugin
	driver  *driver.Driver
	spec    *cdi.Spec
	health  *health
	foreign map[string]api.MiB
	// specFailed holds the GPUs that the spec lacks, with the reason, since specAt.
	specFailed map[string]error
	specAt     time.Time

	driverProblem, limiterProblem logs.Latch
	warned                        once
	overuse                       overuseWatch
	unseen                        unseenMemory
}

func newMonitor(p *plugin) *monitor {
	return &monitor{plugin: p, health: loadHealth(p.config), foreign: map[string]api.MiB{}, warned: once{}}
}

func (m *monitor) run(ctx context.Context) {
	for m.probeDue.wait(ctx, m.config.ProbeInterval) {
		m.probe(ctx)
	}
}

func (m *monitor) close() {
	if m.driver != nil {
		m.driver.Close()
		m.driver, m.spec = nil, nil
	}
}

func (m *monitor) probe(ctx context.Context) {
	last := m.offer.Load()
	o := &offer{at: time.Now(), counted: m.connected.Load() || last != nil && last.counted}
	before := m.hooks.holdings()
	err := m.readGPUs(o)
	// A container may start or stop while NVML is read, and its memory is not foreign.
	holdings := m.hooks.holdings()
	o.usage = attribute(o.cards, slices.Concat(before, holdings))

	var gpus []api.GPU
	switch {
	case errors.Is(err, driver.ErrAbsent):
		m.driverProblem.Set(slog.LevelInfo, err)
	case err != nil:
		o.inventory = &api.Inventory{Withheld: err.Error()}
	default:
		m.driverProblem.Set(slog.LevelInfo, nil)
		o.inventory = m.inventory(o)
		gpus = o.inventory.GPUs
		m.checkNode(o)
	}
	m.hooks.setGPUs(gpus, m.spec, o.inventory != nil && len(o.rival) == 0, err)
	if o.inventory != nil {
		m.report(o.inventory, gpus)
	}
	if o.counted {
		o.resized = m.resize(o, holdings)
		m.correctLimits(o)
		m.checkOveruse(ctx, o, holdings)
		m.removeFiles()
	}
	if len(gpus) > 0 && m.config.Limiter != NoLimiter {
		m.config.store().Restock()
	}
	m.warned.endRound()
	m.offer.Store(o)
	if m.hasGPUs.Swap(o.inventory != nil) != (o.inventory != nil) {
		m.leaseDue.fire()
	}
	m.publishDue.fire()
}

// readGPUs opens the driver if need be, and has the CDI spec written before any GPU is offered.
func (m *monitor) readGPUs(o *offer) (err error) {
	if m.driver == nil {
		if m.driver, err = driver.Open(m.config.Root, m.config.DriverRoot); err != nil {
			return err
		}
	}
	if o.cards, err = m.driver.Cards(); err != nil || len(o.cards) == 0 {
		m.close() // A driver that is being replaced works again only after it is loaded again.
		if err == nil {
			err = fmt.Errorf("%w with a GPU: NVML lists none; if this node has some, check nvidia-smi", driver.ErrAbsent)
		}
		return err
	}
	m.health.observe(o.cards, m.driver.FatalXIDs(), o.at)
	m.installLimiter()
	return m.ensureSpec(o.cards)
}

func (m *monitor) installLimiter() {
	library, store := shipped("libvgpu.so"), m.config.store()
	if filepath.IsAbs(m.config.Limiter) {
		library = filepath.Join(m.config.Root, m.config.Limiter)
	}
	// Once the spec is there, this version's library has been installed, and may only have gone.
	if _, err := os.Stat(store.Library()); m.config.Limiter == NoLimiter || m.spec != nil && err == nil {
		return
	}
	if err := store.Install(library); m.limiterProblem.Set(slog.LevelError, err) {
		m.warnNode("LimiterMissing", err.Error())
	}
}

func (m *monitor) ensureSpec(cards []driver.Card) error {
	var uuids []string
	for _, c := range cards {
		if c.Err == nil && !c.MIG {
			uuids = append(uuids, c.UUID)
		}
	}
	hook := filepath.Join(m.config.StateDir, "bin", "nvidia-cdi-hook")
	_, specErr := os.Stat(cdi.Path(m.config.CDIDir))
	_, hookErr := os.Stat(hook)
	// Generating takes a while, so a GPU that fails isn't tried again at every probe.
	lacking := func(uuid string) bool {
		return !m.spec.Has(uuid) && (m.specFailed[uuid] == nil || time.Since(m.specAt) > time.Minute)
	}
	if m.spec != nil && specErr == nil && hookErr == nil && !slices.ContainsFunc(uuids, lacking) || len(uuids) == 0 {
		return nil
	}
	if err := files.Install(shipped("nvidia-cdi-hook"), hook); err != nil {
		return fmt.Errorf("can't install the CDI hook (%w): put nvidia-cdi-hook beside gpuslice, as the image has it", err)
	}
	spec, failed, err := m.driver.Spec(hook, uuids)
	if err == nil && len(failed) == len(uuids) {
		err = fmt.Errorf("no GPU can be put in the CDI spec; for %s: %w", uuids[0], failed[uuids[0]])
	}
	if err == nil {
		err = spec.Write(m.config.CDIDir)
	}
	if err == nil {
		slog.Info("wrote the CDI spec", "driver", m.driver.Version, "root", m.driver.Root, "gpus", len(uuids)-len(failed))
		m.spec, m.specFailed, m.specAt = spec, failed, time.Now()
	}
	return err
}

// removeFiles deletes the files of containers that have ended. The list is read before the
// ledger, so that a container being created is in both or in neither.
func (m *monitor) removeFiles() {
	store := m.config.store()
	ids := store.List()
	live := m.hooks.holdings()
	for _, id := range ids {
		// While the runtime is away, the ledger may be behind.
		if m.connected.Load() && !slices.ContainsFunc(live, func(h holding) bool { return h.id == id }) {
			if err := store.Remove(id); err != nil && m.warned.first("", id) {
				slog.Warn("can't remove an ended container's files", "error", err)
			}
		}
	}
}
