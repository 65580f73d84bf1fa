//go:build linux && cgo

package nriplugin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	nri "github.com/containerd/nri/pkg/api"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/cdi"
	"github.com/gpuslice/gpuslice/nri-plugin/internal/runtime"
)

// appliedAnnotation marks a container that we have adjusted. A pod can't set it: the kubelet
// passes none of a pod's annotations on to its containers.
const appliedAnnotation = "gpuslice.io/applied"

// hooks answers the runtime. It makes no network or NVML call, because the runtime gives up on
// a plugin after 2 s, and then starts the container as it is.
type hooks struct {
	config  *Config
	metrics *metrics
	// These must not block. boundPod returns nil for a pod that the informer hasn't seen.
	boundPod   func(types.UID) *corev1.Pod
	warn       func(pod podID, reason, message string)
	overfilled func(holding)
	synced     func(missed []holding)
	started    func()

	// mu guards the rest, and each container's files.
	mu      sync.Mutex
	runtime runtime.Version
	gpus    map[string]api.GPU
	spec    *cdi.Spec
	// noGPUs says why gpus is empty.
	noGPUs error
	// owned is false where the GPUs, if any, are another plugin's to hand out.
	owned   bool
	live    ledger
	resized resizedGrants
}

func idOf(pod *nri.PodSandbox) podID {
	return podID{pod.GetNamespace(), pod.GetName(), types.UID(pod.GetUid())}
}

// grantOf prefers the grant on disk: NRI shows the annotations from when the sandbox was made.
func (h *hooks) grantOf(pod *nri.PodSandbox) (api.Grant, error) {
	grant, err := api.ReadGrant(pod.GetAnnotations(), types.UID(pod.GetUid()), h.config.NodeName)
	if err != nil {
		return grant, fmt.Errorf("%w: delete the pod, and leave its grant to the scheduler", err)
	}
	return h.resized.newest(grant)
}

// Configure subscribes to validation only where the runtime has it.
func (h *hooks) Configure(_ context.Context, _, name, version string) (nri.EventMask, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.runtime = runtime.Version{Name: name, Number: version}
	var events nri.EventMask
	events.Set(nri.Event_CREATE_CONTAINER, nri.Event_START_CONTAINER, nri.Event_STOP_CONTAINER, nri.Event_REMOVE_CONTAINER)
	if h.runtime.Validates() {
		events.Set(nri.Event_VALIDATE_CONTAINER_ADJUSTMENT)
	}
	return events, nil
}

// Synchronize rebuilds the ledger. It has the same deadline as any hook, so the containers
// that started without us are dealt with afterwards.
func (h *hooks) Synchronize(_ context.Context, pods []*nri.PodSandbox, containers []*nri.Container) ([]*nri.ContainerUpdate, error) {
	defer h.metrics.timeHook("Synchronize", time.Now())
	sandboxes := make(map[string]*nri.PodSandbox, len(pods))
	for _, pod := range pods {
		sandboxes[pod.GetId()] = pod
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.live = newLedger()
	var missed []holding
	for _, c := range containers {
		pod := sandboxes[c.GetPodSandboxId()]
		if pod == nil || c.GetState() == nri.ContainerState_CONTAINER_STOPPED {
			continue
		}
		grant, err := h.grantOf(pod)
		switch {
		case err != nil && applied(c):
			slog.Error("a running container's grant can't be read", "pod", idOf(pod).String(), "error", err)
			// Its slices are known from what was injected, and must go on counting.
			grant, _ = api.ReadGrant(map[string]string{api.GrantAnnotation: c.GetAnnotations()[appliedAnnotation]}, idOf(pod).uid, h.config.NodeName)
			h.live.add(idOf(pod), grant, c.GetName(), c.GetId())
		case len(grant.Containers[c.GetName()]) == 0:
		case applied(c):
			h.live.add(idOf(pod), grant, c.GetName(), c.GetId())
		default:
			missed = append(missed, holding{podID: idOf(pod), container: c.GetName(), id: c.GetId()})
		}
	}
	h.synced(missed)
	return nil, nil
}

func applied(c *nri.Container) bool { return c.GetAnnotations()[appliedAnnotation] != "" }

// CreateContainer returns the container's grant as an adjustment, or refuses the container.
func (h *hooks) CreateContainer(_ context.Context, pod *nri.PodSandbox, c *nri.Container) (*nri.ContainerAdjustment, []*nri.ContainerUpdate, error) {
	defer h.metrics.timeHook("CreateContainer", time.Now())
	h.mu.Lock()
	defer h.mu.Unlock()
	adjust, err := h.create(pod, c)
	if err != nil {
		return nil, nil, h.refuse(pod, c, err)
	}
	return adjust, nil, nil
}

func (h *hooks) refuse(pod *nri.PodSandbox, c *nri.Container, why error) error {
	h.metrics.refusals.Inc()
	slog.Warn("refused a container", "pod", idOf(pod).String(), "container", c.GetName(), "error", why)
	return fmt.Errorf("gpuslice refuses container %s: %w", c.GetName(), why)
}

func (h *hooks) create(pod *nri.PodSandbox, c *nri.Container) (*nri.ContainerAdjustment, error) {
	grant, err := h.grantOf(pod)
	switch {
	case err != nil:
		return nil, err
	case len(grant.Containers) == 0 && h.owned && h.asks(pod):
		return nil, errors.New("its pod asks for a GPU but has no grant, since another scheduler or a nodeName put it here: create it with schedulerName: gpuslice and no nodeName")
	case len(grant.Containers[c.GetName()]) == 0:
		return h.withoutGPU(pod, c), nil
	case h.noGPUs != nil:
		return nil, h.noGPUs
	}
	id, booked := idOf(pod), grant.Booked(c.GetName())
	var replaced []api.Slice
	if p := h.live.pods[id.uid]; p != nil && p.containers[c.GetName()] != "" {
		replaced = p.grant.Booked(c.GetName())
	}
	err = h.live.admits(h.gpus, booked, replaced)
	if _, overfills := errors.AsType[*overfillError](err); overfills {
		h.overfilled(holding{podID: id, container: c.GetName(), booked: booked})
	}
	if err != nil {
		return nil, err
	}
	adjust, err := h.withGPUs(id, c, grant)
	if err == nil {
		h.live.add(id, grant, c.GetName(), c.GetId())
	}
	return adjust, err
}

// asks falls back on the annotations for a pod that the informer hasn't seen, since NRI doesn't
// show limits. A misspelt or invalid request alone refuses nothing: it may not be meant for us.
func (h *hooks) asks(sandbox *nri.PodSandbox) bool {
	pod := h.boundPod(types.UID(sandbox.GetUid()))
	if pod == nil {
		pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: sandbox.GetAnnotations()}}
	}
	return h.config.Parser.Asks(pod)
}

// ValidateContainerAdjustment catches a container whose CreateContainer we were too slow for.
// The runtime has dropped us by then, so mostly it is the failure of this call that stops it.
func (h *hooks) ValidateContainerAdjustment(_ context.Context, r *nri.ValidateContainerAdjustmentRequest) error {
	defer h.metrics.timeHook("ValidateContainerAdjustment", time.Now())
	if r.GetAdjust().GetAnnotations()[appliedAnnotation] != "" {
		return nil
	}
	return h.refuseIfGranted(r.GetPod(), r.GetContainer())
}

// StartContainer catches a container that was created while we were away.
func (h *hooks) StartContainer(_ context.Context, pod *nri.PodSandbox, c *nri.Container) error {
	defer h.metrics.timeHook("StartContainer", time.Now())
	if !applied(c) {
		return h.refuseIfGranted(pod, c)
	}
	h.keepPreloads(c.GetId())
	h.started()
	return nil
}

func (h *hooks) refuseIfGranted(pod *nri.PodSandbox, c *nri.Container) error {
	grant, err := api.ReadGrant(pod.GetAnnotations(), types.UID(pod.GetUid()), h.config.NodeName)
	if err == nil && len(grant.Containers[c.GetName()]) > 0 {
		err = errors.New("it was made without its grant, while the plugin was away: the kubelet will make it again")
	}
	if err != nil {
		return h.refuse(pod, c, err)
	}
	return nil
}

// StopContainer is also called when a container exits by itself, or fails to be created.
func (h *hooks) StopContainer(_ context.Context, _ *nri.PodSandbox, c *nri.Container) ([]*nri.ContainerUpdate, error) {
	defer h.metrics.timeHook("StopContainer", time.Now())
	h.release(c.GetId())
	return nil, nil
}

// RemoveContainer covers a container that was never started.
func (h *hooks) RemoveContainer(_ context.Context, _ *nri.PodSandbox, c *nri.Container) error {
	h.release(c.GetId())
	return nil
}

// release leaves the container's files to the monitor: deleting them may take any time.
func (h *hooks) release(id string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.live.remove(id)
}

// setGPUs publishes a probe's result to the hooks.
func (h *hooks) setGPUs(gpus []api.GPU, spec *cdi.Spec, owned bool, problem error) {
	byUUID := make(map[string]api.GPU, len(gpus))
	for _, g := range gpus {
		byUUID[g.UUID] = g
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.gpus, h.spec, h.owned, h.noGPUs = byUUID, spec, owned, problem
}

func (h *hooks) holdings() []holding {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.live.holdings()
}
