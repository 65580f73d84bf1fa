//go:build linux && cgo

package nriplugin

import (
	"cmp"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/nri-plugin/internal/driver"
	"github.com/gpuslice/gpuslice/nri-plugin/internal/runtime"
)

// foreignStep is the least change in foreign memory worth a write of the Node. It also keeps a
// display server's few MiB from ruling out whole GPUs.
const foreignStep api.MiB = 64

func (m *monitor) inventory(o *offer) *api.Inventory {
	inventory := &api.Inventory{NoResize: m.config.Limiter != BuiltinLimiter}
	for _, card := range o.cards {
		physical := cmp.Or(card.Physical, m.config.UnifiedMemory)
		if reason := m.whySkipped(card, physical); reason != "" || len(inventory.GPUs) == api.MaxGPUs {
			inventory.Skipped = append(inventory.Skipped, api.SkippedGPU{UUID: card.UUID, Index: card.Index, Reason: cmp.Or(reason, "a node offers at most 64 GPUs")})
			continue
		}
		if now := o.usage.foreignOn(card.UUID); o.counted && (now == 0 || max(now-m.foreign[card.UUID], m.foreign[card.UUID]-now) >= foreignStep) {
			m.foreign[card.UUID] = now
		}
		fault := m.health.fault(card.UUID, o.at)
		inventory.GPUs = append(inventory.GPUs, api.GPU{
			UUID: card.UUID, Index: card.Index, Model: card.Model, NUMA: card.NUMA, NVLink: card.NVLink,
			Physical: physical, Memory: max(1, api.MiB(float64(physical)*m.config.MemoryScaling+1e-6)), Foreign: m.foreign[card.UUID],
			Slots: m.config.Slots, Healthy: fault == "", Reason: fault,
		})
	}
	return inventory
}

func (m *monitor) whySkipped(card driver.Card, physical api.MiB) string {
	switch {
	case slices.Contains(m.config.ExcludeGPUs, card.UUID):
		return "excluded by the admin"
	case card.MIG:
		return "in MIG mode: turn that off with nvidia-smi -mig 0"
	case card.Err != nil && (card.Physical == 0 || !m.spec.Has(card.UUID)):
		return card.Err.Error()
	case physical == 0:
		return "its memory query is not supported, as with unified memory: give its size with --unified-memory"
	case !m.spec.Has(card.UUID):
		return fmt.Sprintf("not in the CDI spec: %v", m.specFailed[card.UUID])
	}
	return ""
}

// checkNode withholds all GPUs from a node where offering them isn't safe.
func (m *monitor) checkNode(o *offer) {
	var problem error
	o.rival, problem = m.config.rivalPlugin()
	validatorErr := m.config.checkValidator(m.hooks.runtimeVersion())
	if o.validator = validatorErr == nil; !o.validator && o.counted {
		if m.config.RequireValidator {
			problem = cmp.Or(problem, validatorErr)
		} else {
			m.warnNodeOnce("ValidatorOff", validatorErr.Error())
		}
	}
	if problem != nil {
		o.inventory = &api.Inventory{Withheld: problem.Error()}
	}
}

func (h *hooks) runtimeVersion() runtime.Version {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.runtime
}

// rivalPlugin returns an error, and the resources concerned, if a device plugin has the GPUs.
func (h Host) rivalPlugin() ([]corev1.ResourceName, error) {
	held, err := runtime.DevicePluginResources(filepath.Join(h.Root, h.KubeletDir), append(h.Parser.Resources(), api.DefaultNames().GPU))
	if len(held) > 0 {
		err = fmt.Errorf("another GPU device plugin is active, with %v: take it off this node; the kubelet lets go of its resources 5 minutes later", held)
	}
	return held, err
}

func (h Host) runtimeConfig() (runtime.Config, error) {
	socket, _ := runtime.FindSocket(h.Root, h.CRISocket) // With none, the usual file is read.
	return runtime.ReadConfig(h.Root, socket, h.RuntimeConfig)
}

// checkValidator returns an error if GPU containers can start while we are away.
func (h Host) checkValidator(version runtime.Version) error {
	const consequence = "so a GPU container can start without its GPU while the plugin is down"
	config, err := h.runtimeConfig()
	switch {
	case err != nil:
		return err
	case !version.Validates():
		return fmt.Errorf("%s has no NRI validator, %s: upgrade to containerd 2.2 or later", version, consequence)
	case !config.Validator:
		return fmt.Errorf("NRI's validator is off, %s: %s", consequence, runtime.EnableValidator)
	}
	return nil
}

func (m *monitor) warnNodeOnce(reason, message string) {
	if m.warned.first("", message) {
		slog.Warn(message)
		m.warnNode(reason, message)
	}
}

// report tells the node's admin, and the owners of the pods concerned, what isn't offered.
func (m *monitor) report(inventory *api.Inventory, gpus []api.GPU) {
	if inventory.Withheld != "" {
		m.warnNodeOnce("GPUsWithheld", "no GPUs are offered: "+inventory.Withheld)
	}
	trouble := map[string]string{}
	for _, s := range inventory.Skipped {
		trouble[s.UUID] = s.Reason
		m.warnNodeOnce("GPUSkipped", fmt.Sprintf("GPU %d %s is not offered: %s", s.Index, s.UUID, s.Reason))
	}
	for _, g := range gpus {
		if trouble[g.UUID] = g.Reason; !g.Healthy {
			m.warnNodeOnce("GPUUnhealthy", fmt.Sprintf("GPU %d %s is withdrawn until it has been quiet for %s: %s", g.Index, g.UUID, m.config.QuietPeriod, g.Reason))
		}
	}
	for _, pod := range m.cluster.boundPods() {
		for uuid := range grantOfPod(pod).Held(&pod.Spec) {
			reason, known := trouble[uuid]
			if !known {
				reason = cmp.Or(inventory.Withheld, "the driver doesn't list it")
			}
			if reason != "" && m.warned.first(pod.UID, uuid+reason) {
				m.warnPod(idOfPod(pod), "GPUUnhealthy", fmt.Sprintf("its GPU %s is withdrawn (%s): delete the pod to have it placed on another", uuid, reason))
			}
		}
	}
}
