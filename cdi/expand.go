package cdi

import (
	"fmt"
	"strings"

	nri "github.com/containerd/nri/pkg/api"
	oci "github.com/opencontainers/runtime-spec/specs-go"
	cdilib "tags.cncf.io/container-device-interface/pkg/cdi"
)

// Expand does what a runtime does for a CDI request, for runtimes that drop such requests: it
// applies the GPUs' edits to an empty OCI spec, and adds the result to an adjustment.
func (s *Spec) Expand(adjust *nri.ContainerAdjustment, user *nri.User, uuids []string) error {
	edits := (&cdilib.ContainerEdits{}).Append(&cdilib.ContainerEdits{ContainerEdits: &s.raw.ContainerEdits})
	for _, uuid := range uuids {
		device := s.device(uuid)
		if device == nil {
			return fmt.Errorf("the CDI spec has no device %s", uuid)
		}
		edits.Append(&cdilib.ContainerEdits{ContainerEdits: &device.ContainerEdits})
	}
	// The device nodes belong to the container's user.
	result := &oci.Spec{Process: &oci.Process{User: oci.User{UID: user.GetUid(), GID: user.GetGid()}}, Linux: &oci.Linux{}}
	if err := edits.Apply(result); err != nil {
		return fmt.Errorf("applying the CDI edits: %w", err)
	}
	for _, variable := range result.Process.Env {
		key, value, _ := strings.Cut(variable, "=")
		adjust.AddEnv(key, value)
	}
	for _, device := range nri.FromOCILinuxDevices(result.Linux.Devices) {
		adjust.AddDevice(device)
	}
	for _, mount := range nri.FromOCIMounts(result.Mounts) {
		adjust.AddMount(mount)
	}
	if result.Hooks != nil {
		adjust.AddHooks(nri.FromOCIHooks(result.Hooks))
	}
	return nil
}
