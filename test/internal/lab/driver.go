//go:build linux

package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/gpuslice/gpuslice/test/internal/sim"
)

// deviceMajor is set aside for local use. NVIDIA's own would lead to a real GPU, if there is one.
const deviceMajor = 120

func (l *Lab) installDriver() error {
	dev := filepath.Join(DriverRoot, "dev")
	if err := os.MkdirAll(dev, 0o755); err != nil {
		return err
	}
	_, err := l.Run("cp", "-R", l.Bin("driver")+"/.", DriverRoot)
	nodes := map[string]uint32{"nvidiactl": 255, "nvidia-uvm": 254}
	for minor := range uint32(sim.MaxGPUs) {
		nodes[fmt.Sprint("nvidia", minor)] = minor
	}
	for name, minor := range nodes {
		path := filepath.Join(dev, name)
		err = errors.Join(err, unix.Mknod(path, unix.S_IFCHR, int(unix.Mkdev(deviceMajor, minor))), os.Chmod(path, 0o666))
	}
	return errors.Join(err, sim.Write(DriverRoot, l.GPUs))
}
