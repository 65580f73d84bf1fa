//go:build linux && cgo

package nriplugin

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	nri "github.com/containerd/nri/pkg/api"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/cdi"
	libvgpuconfig "github.com/gpuslice/gpuslice/libvgpu-config"
	"github.com/gpuslice/gpuslice/nri-plugin/internal/runtime"
)

const visibleDevices = "NVIDIA_VISIBLE_DEVICES"

// withoutGPU closes the way to the GPUs that NVIDIA's runtime opens for any CUDA image.
func (h *hooks) withoutGPU(pod *nri.PodSandbox, c *nri.Container) *nri.ContainerAdjustment {
	// With the variable unset, that runtime takes CUDA_VERSION to mean all GPUs.
	opens := func(v string) bool {
		return strings.HasPrefix(v, visibleDevices+"=") || strings.HasPrefix(v, "CUDA_VERSION=")
	}
	if !h.owned || !slices.ContainsFunc(c.GetEnv(), opens) || slices.Contains(h.config.VisibleDevicesNamespaces, pod.GetNamespace()) {
		return nil
	}
	adjust := &nri.ContainerAdjustment{}
	adjust.AddEnv(visibleDevices, "void")
	return adjust
}

// withGPUs turns a container's part of a grant into an adjustment.
func (h *hooks) withGPUs(pod podID, c *nri.Container, grant api.Grant) (*nri.ContainerAdjustment, error) {
	granted := grant.Containers[c.GetName()]
	uuids := make([]string, len(granted))
	for i, s := range granted {
		uuids[i] = s.UUID
	}
	adjust := &nri.ContainerAdjustment{}
	adjust.AddAnnotation(appliedAnnotation, grant.Encode())
	if h.config.Injection == InjectExpand || h.config.Injection == InjectAuto && !h.runtime.InjectsCDI() {
		if err := h.spec.Expand(adjust, c.GetUser(), uuids); err != nil {
			return nil, err
		}
	} else {
		for _, uuid := range uuids {
			adjust.AddCDIDevice(&nri.CDIDevice{Name: cdi.DeviceName(uuid)})
		}
	}
	if privileged(c) {
		adjust.AddEnv("CUDA_VISIBLE_DEVICES", strings.Join(uuids, ","))
		h.warn(pod, "Privileged", "container "+c.GetName()+" is privileged, so it can reach every GPU of the node; only CUDA_VISIBLE_DEVICES keeps it to its own")
	}
	setLimiterEnv(adjust, c, libvgpuconfig.Env(granted))

	// Whole GPUs have nothing to limit, and a preloaded library is known to break NCCL.
	if granted[0].Whole || h.config.Limiter == NoLimiter || slices.Contains(h.config.UnlimitedNamespaces, pod.namespace) {
		return adjust, nil
	}
	for _, m := range c.GetMounts() {
		if strings.HasPrefix(filepath.Clean(m.GetDestination())+"/", libvgpuconfig.ContainerDir+"/") {
			return nil, fmt.Errorf("it mounts something at %s, which would hide its limiter: mount that outside %s", m.GetDestination(), libvgpuconfig.ContainerDir)
		}
	}
	mounts, err := h.config.store().Prepare(c.GetId(), granted)
	if err != nil {
		return nil, err
	}
	for _, m := range nri.FromOCIMounts(mounts) {
		adjust.AddMount(m)
	}
	return adjust, nil
}

// setLimiterEnv leaves the container with our limiter variables, and blanks its own.
func setLimiterEnv(adjust *nri.ContainerAdjustment, c *nri.Container, ours []string) {
	set := map[string]bool{}
	for _, variable := range ours {
		key, value, _ := strings.Cut(variable, "=")
		adjust.AddEnv(key, value)
		set[key] = true
	}
	for _, variable := range c.GetEnv() {
		key, _, _ := strings.Cut(variable, "=")
		if value, affects := libvgpuconfig.Neutral(key); affects && !set[key] {
			adjust.AddEnv(key, value)
			set[key] = true
		}
	}
}

// privileged looks for the cgroup rule that allows every device.
func privileged(c *nri.Container) bool {
	return slices.ContainsFunc(c.GetLinux().GetResources().GetDevices(), func(d *nri.LinuxDeviceCgroup) bool {
		return d.GetAllow() && d.GetMajor() == nil && (d.GetType() == "" || d.GetType() == "a")
	})
}

func (c *Config) store() libvgpuconfig.Store {
	store := c.Host.store()
	store.ContextMemory = c.ContextMemory
	return store
}

func (h Host) store() libvgpuconfig.Store {
	if filepath.IsAbs(h.Limiter) {
		return libvgpuconfig.Store{Dir: h.StateDir, Contract: libvgpuconfig.HAMiCore}
	}
	return libvgpuconfig.Store{Dir: h.StateDir}
}

// keepPreloads carries over the image's own /etc/ld.so.preload, where containerd's state
// directory, beside its socket, lets us read it. Anything that goes wrong just means no such file.
func (h *hooks) keepPreloads(id string) {
	socket, err := runtime.FindSocket(h.config.Root, h.config.CRISocket)
	if err != nil || !h.config.store().Has(id) {
		return
	}
	// The image is the tenant's: its links must not lead out of it, nor a FIFO block us.
	root, err := os.OpenRoot(filepath.Join(filepath.Dir(socket), "io.containerd.runtime.v2.task", "k8s.io", filepath.Base(id), "rootfs"))
	if err != nil {
		return
	}
	defer root.Close()
	if info, err := root.Stat("etc/ld.so.preload"); err != nil || !info.Mode().IsRegular() {
		return
	}
	f, err := root.OpenFile("etc/ld.so.preload", os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer f.Close()
	own, _ := io.ReadAll(io.LimitReader(f, 16<<10))
	if err := h.config.store().KeepPreloads(id, string(own)); err != nil {
		slog.Warn("an image's own preloads are lost", "container", id, "error", err)
	}
}
