//go:build linux

package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	oci "github.com/opencontainers/runtime-spec/specs-go"
)

const (
	containerdConfig = scratch + "/containerd.toml"
	kubeletConfig    = scratch + "/kubelet.yaml"
)

// ConfigureContainerd writes the config that containerd reads at its next start.
func (l *Lab) ConfigureContainerd(validator bool) error {
	runc := l.Tools.Path("runc")
	if l.Tools.Built {
		runc = filepath.Join(scratch, "runc")
		if err := os.WriteFile(runc, fmt.Appendf(nil, "#!/bin/sh\nexec '%s' runc -- '%s' \"$@\"\n", l.Bin("lab"), l.Tools.Path("runc")), 0o755); err != nil {
			return err
		}
	}
	return os.WriteFile(containerdConfig, fmt.Appendf(nil, `version = 3
imports = []
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins.'io.containerd.cri.v1.images'.pinned_images]
sandbox = %q

[plugins.'io.containerd.cri.v1.runtime']
restrict_oom_score_adj = true # Lowering it needs CAP_SYS_RESOURCE.
disable_apparmor = true # Or it would load a profile into the host's kernel.
cdi_spec_dirs = ["/var/run/cdi"]
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
containerd.runtimes.runc.options = { BinaryName = %q, SystemdCgroup = false }
cni = { bin_dirs = [%q], conf_dir = "%[4]s/cni" }

[plugins.'io.containerd.nri.v1.nri']
plugin_path = "%[4]s/nri"
plugin_config_path = "%[4]s/nri"
default_validator.enable = %t
`, pauseImage, runc, l.Tools.Dir, scratch, validator), 0o644)
}

func (l *Lab) configureNode() error {
	return errors.Join(l.ConfigureContainerd(true), os.MkdirAll(scratch+"/cni", 0o755),
		os.WriteFile(scratch+"/cni/lab.conflist", fmt.Appendf(nil, `{"cniVersion": "1.0.0", "name": "lab", "plugins": [
  {"type": "bridge", "bridge": %q, "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "10.244.0.0/22"}}]}`, bridge), 0o644),
		os.WriteFile(kubeletConfig, fmt.Appendf(nil, `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# Nothing outside the lab's network namespace can reach it.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
cgroupRoot: /%s
failSwapOn: false
failCgroupV1: false
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
resolvConf: ""
clusterDNS: [10.96.0.10]
volumePluginDir: %s/flex
maxPods: 500
kubeAPIQPS: 200
kubeAPIBurst: 200
featureGates: {KubeletCrashLoopBackOffMax: true}
crashLoopBackOff: {maxContainerRestartPeriod: 2s}
`, cgroup, scratch), 0o644))
}

// Runc stands in front of a runc that was built without libseccomp, which Go and gcc alone can't
// provide. It takes the seccomp profile out of a container's spec.
func Runc(args []string) error {
	if i := slices.Index(args, "--bundle"); i > 0 && i+1 < len(args) {
		var spec oci.Spec
		path := filepath.Join(args[i+1], "config.json")
		content, err := os.ReadFile(path)
		if err = errors.Join(err, json.Unmarshal(content, &spec)); err != nil {
			return err
		}
		spec.Linux.Seccomp = nil
		content, err = json.Marshal(spec)
		if err = errors.Join(err, os.WriteFile(path, content, 0o644)); err != nil {
			return err
		}
	}
	return syscall.Exec(args[0], args, os.Environ())
}
