//go:build linux && cgo

package nriplugin

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	oci "github.com/opencontainers/runtime-spec/specs-go"
	"k8s.io/apimachinery/pkg/types"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/gpuslice/gpuslice/api"
	libvgpuconfig "github.com/gpuslice/gpuslice/libvgpu-config"
	"github.com/gpuslice/gpuslice/nri-plugin/internal/driver"
	"github.com/gpuslice/gpuslice/nri-plugin/internal/runtime"
)

// Inspect reports on the running containers that have slices, or on all of one pod's. It asks
// the runtime and the driver, not the plugin, so it works while that is down.
func Inspect(ctx context.Context, host Host, namespace, pod string) ([]ContainerReport, error) {
	containers, holdings, err := host.runningContainers(ctx, func(s *cri.PodSandbox) bool {
		_, granted := s.GetAnnotations()[api.GrantAnnotation]
		return (namespace == "" || s.GetMetadata().GetNamespace() == namespace) && (s.GetMetadata().GetName() == pod || pod == "" && granted)
	})
	if err != nil {
		return nil, err
	}
	if pod != "" && len(containers) == 0 {
		return nil, fmt.Errorf("no container of a pod %q runs on this node: check its name, namespace and node with kubectl get pod -o wide", pod)
	}
	cards, err := host.readCards()
	if err != nil {
		slog.Warn("usage is unknown", "error", err)
	}
	used := attribute(cards, holdings)
	reports := []ContainerReport{}
	for i, c := range containers {
		h := holdings[i]
		if pod == "" && len(h.slices) == 0 {
			continue
		}
		r := ContainerReport{Namespace: h.namespace, Pod: h.name, Container: c.Name, Granted: append([]api.Slice{}, h.slices...), Injected: injected(&c.Spec), InUse: []SliceUse{}}
		for _, s := range h.slices {
			u := used.containers[sliceKey{c.ID, s.UUID}]
			if cards != nil {
				r.InUse = append(r.InUse, SliceUse{s.UUID, u.memory, u.utilization})
			}
			if u.memory > s.Memory {
				r.Problem = "it uses more memory than its grant"
			}
		}
		if len(h.slices) > 0 && c.Spec.Annotations[appliedAnnotation] == "" {
			r.Problem = "it started without its grant: the plugin stops it when it connects"
		}
		reports = append(reports, r)
	}
	slices.SortFunc(reports, func(a, b ContainerReport) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.Container, b.Container))
	})
	return reports, nil
}

// runningContainers returns a holding for each container, with no slices if it has no grant.
func (h Host) runningContainers(ctx context.Context, keep func(*cri.PodSandbox) bool) ([]runtime.Container, []holding, error) {
	client, err := runtime.Dial(h.Root, h.CRISocket)
	if err != nil {
		return nil, nil, err
	}
	defer client.Close()
	containers, err := client.Containers(ctx, keep)
	resized := loadResized(h)
	holdings := make([]holding, len(containers))
	for i, c := range containers {
		meta := c.Pod.GetMetadata()
		id := podID{meta.GetNamespace(), meta.GetName(), types.UID(meta.GetUid())}
		// A container whose grant can't be read is refused, so it isn't running.
		grant, _ := api.ReadGrant(c.Pod.GetAnnotations(), id.uid, h.NodeName)
		grant, _ = resized.newest(grant)
		holdings[i] = holding{podID: id, container: c.Name, id: c.ID, slices: grant.Containers[c.Name]}
	}
	return containers, holdings, err
}

func (h Host) readCards() ([]driver.Card, error) {
	d, err := driver.Open(h.Root, h.DriverRoot)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	return d.Cards()
}

func injected(spec *oci.Spec) Injected {
	in := Injected{Devices: []string{}, Env: []string{}}
	if spec.Linux != nil {
		for _, d := range spec.Linux.Devices {
			if strings.HasPrefix(d.Path, "/dev/nvidia") {
				in.Devices = append(in.Devices, d.Path)
			}
		}
	}
	if spec.Process != nil {
		for _, variable := range spec.Process.Env {
			key, _, _ := strings.Cut(variable, "=")
			if _, limits := libvgpuconfig.Neutral(key); limits || strings.HasSuffix(key, "_VISIBLE_DEVICES") {
				in.Env = append(in.Env, variable)
			}
		}
	}
	in.Limiter = slices.ContainsFunc(spec.Mounts, func(m oci.Mount) bool { return m.Destination == libvgpuconfig.ContainerDir+"/libvgpu.so" })
	return in
}
