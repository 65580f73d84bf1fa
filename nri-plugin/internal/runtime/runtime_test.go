//go:build linux

package runtime

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAProcessIsFoundUnderEveryCgroupLayout(t *testing.T) {
	id, inner := strings.Repeat("ab", 32), strings.Repeat("cd", 32)
	for cgroups, want := range map[string]string{
		"12:misc:/\n4:memory:/kubepods/burstable/pod1-2/" + id + "\n":                                  id,
		"3:cpu,cpuacct:/kubepods.slice/kubepods-pod1_2.slice/cri-containerd-" + id + ".scope\n":        id,
		"0::/../../kubepods-burstable.slice/kubepods-burstable-pod1.slice/crio-" + id + ".scope/child": id,
		"0::/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:" + id:                 id,
		"0::/kubepods/pod1/" + id + "/docker/" + inner:                                                 id,
		"0::/user.slice/user-1000.slice/session-3.scope":                                               "",
	} {
		if got := containerOf(cgroups); got != want {
			t.Errorf("%q is in container %q", cgroups, got)
		}
	}
}

func TestAnImportedFileOverridesContainerdsConfig(t *testing.T) {
	root := t.TempDir()
	for name, content := range map[string]string{
		"config.toml": "imports = ['conf.d/*.toml', 'config.toml']\n[plugins.'io.containerd.nri.v1.nri'.default_validator]\nenable = false",
		"conf.d/1.toml": "[plugins.\"io.containerd.nri.v1.nri\"]\ndefault_validator.enable = true\n" +
			"[plugins.'io.containerd.cri.v1.runtime'.containerd]\ndefault_runtime_name = 'gpu'\nruntimes.gpu.options.BinaryName = '/usr/bin/nvidia-container-runtime'",
	} {
		path := filepath.Join(root, "etc/containerd", name)
		if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, []byte(content), 0o644) != nil {
			t.Fatal("can't write", path)
		}
	}
	if c, err := ReadConfig(root, "", ""); err != nil || !c.Validator || !c.NVIDIADefault {
		t.Errorf("got %+v, %v", c, err)
	}
	if c, err := ReadConfig(t.TempDir(), "", ""); err != nil || c.Validator || c.NVIDIADefault {
		t.Errorf("with no file, got %+v, %v", c, err)
	}
}
