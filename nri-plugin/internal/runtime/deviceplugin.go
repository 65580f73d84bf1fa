package runtime

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// DevicePluginResources returns those of some resources that the kubelet holds for a device
// plugin. It goes on holding them, and overwriting ours, for five minutes after the plugin ends.
func DevicePluginResources(kubeletDir string, among []corev1.ResourceName) ([]corev1.ResourceName, error) {
	path := filepath.Join(kubeletDir, "device-plugins", "kubelet_internal_checkpoint")
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var checkpoint struct {
		Data struct {
			RegisteredDevices map[corev1.ResourceName]json.RawMessage
		}
	}
	if err == nil {
		err = json.Unmarshal(content, &checkpoint)
	}
	if err != nil {
		return nil, fmt.Errorf("can't tell from %s whether a GPU device plugin is active (%w): check --kubelet-dir", path, err)
	}
	var held []corev1.ResourceName
	for name := range checkpoint.Data.RegisteredDevices {
		if slices.Contains(among, name) {
			held = append(held, name)
		}
	}
	slices.Sort(held)
	return held, nil
}
