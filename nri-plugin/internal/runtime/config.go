//go:build linux

package runtime

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// EnableValidator is the fix for a validator that is off.
const EnableValidator = "set enable = true under [plugins.'io.containerd.nri.v1.nri'.default_validator] in containerd's config, and restart containerd"

// Config is the settings of containerd that decide whether the node fails closed.
type Config struct {
	// Path is the main file, on the host.
	Path string
	// Validator says whether the required-plugins annotation is enforced.
	Validator bool
	// NVIDIADefault says whether every container goes through NVIDIA's runtime.
	NVIDIADefault bool

	defaultRuntime string
	binaries       map[string]string
}

type configFile struct {
	Imports []string
	Plugins map[string]struct {
		Validator  struct{ Enable *bool } `toml:"default_validator"`
		Containerd struct {
			Default  string `toml:"default_runtime_name"`
			Runtimes map[string]struct{ Options struct{ BinaryName string } }
		}
	}
}

// ReadConfig reads the config of the containerd that listens at socket, with its imports. No
// API tells these settings. path overrides the file on that process's command line.
func ReadConfig(hostRoot, socket, path string) (Config, error) {
	c := Config{Path: cmp.Or(path, configOf(socket), "/etc/containerd/config.toml"), binaries: map[string]string{}}
	queue := []string{filepath.Join(hostRoot, c.Path)}
	for i := 0; i < len(queue); i++ {
		var file configFile
		content, err := os.ReadFile(queue[i])
		if errors.Is(err, fs.ErrNotExist) && path == "" {
			err = nil // containerd runs on its defaults.
		}
		if err == nil {
			err = toml.Unmarshal(content, &file)
		}
		if err != nil {
			return c, fmt.Errorf("reading containerd's config %s: %w: correct it, or set --runtime-config", queue[i], err)
		}
		c.merge(file)
		if i == 0 && file.Imports == nil {
			file.Imports = []string{"/etc/containerd/conf.d/*.toml"}
		}
		for _, pattern := range file.Imports {
			base := filepath.Dir(queue[i])
			if filepath.IsAbs(pattern) {
				base = hostRoot
			}
			matches, _ := filepath.Glob(filepath.Join(base, pattern)) // containerd wouldn't have started on a bad pattern.
			queue = append(queue, slices.DeleteFunc(matches, func(m string) bool { return slices.Contains(queue, m) })...)
		}
	}
	c.NVIDIADefault = strings.Contains(c.defaultRuntime+c.binaries[cmp.Or(c.defaultRuntime, "runc")], "nvidia")
	return c, nil
}

// merge lets a later file win, as containerd does.
func (c *Config) merge(file configFile) {
	if enable := file.Plugins["io.containerd.nri.v1.nri"].Validator.Enable; enable != nil {
		c.Validator = *enable
	}
	for _, name := range []string{"io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"} {
		settings := file.Plugins[name].Containerd
		c.defaultRuntime = cmp.Or(settings.Default, c.defaultRuntime)
		for name, r := range settings.Runtimes {
			c.binaries[name] = cmp.Or(r.Options.BinaryName, c.binaries[name])
		}
	}
}
