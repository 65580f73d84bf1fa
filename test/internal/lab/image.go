//go:build linux

package lab

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

// The images that the lab loads.
const (
	ProbeImage    = "lab.local/probe:1"
	pauseImage    = "lab.local/pause:1"
	gpusliceImage = "lab.local/gpuslice"
)

// ImageConfig is the part of an OCI image's config that the lab sets.
type ImageConfig struct {
	Env, Entrypoint []string
}

func (l *Lab) loadImages() error {
	product, probe := filepath.Join(scratch, "product-root"), l.ProbeRoot()
	_, err := l.Run("sh", filepath.Join(l.Repository, "deploy", "image-root.sh"), l.Bin(""), product)
	if err == nil {
		_, err = l.Run("sh", filepath.Join(l.Repository, "test", "probe", "image-root.sh"), l.Bin(""), probe)
	}
	if err != nil {
		return err
	}
	return errors.Join(
		l.LoadImage(gpusliceImage+":dev", product, ImageConfig{[]string{"PATH=/usr/bin"}, []string{"/usr/bin/gpuslice"}}),
		l.LoadImage(pauseImage, probe, ImageConfig{nil, []string{"/bin/probe", "pause"}}),
		l.LoadImage(ProbeImage, probe, ImageConfig{[]string{"PATH=/bin", "NVIDIA_VISIBLE_DEVICES=all"}, nil}),
		os.RemoveAll(product),
	)
}

// ProbeRoot is the probe image's file system, from which tests make others.
func (l *Lab) ProbeRoot() string { return filepath.Join(scratch, "probe-root") }

// LoadImage gives containerd an image of one layer, in the format of docker save.
func (l *Lab) LoadImage(name, root string, config ImageConfig) error {
	layer, err := l.Command("tar", "--create", "--owner=0", "--group=0", "--directory", root, ".").Output()
	if err != nil {
		return fmt.Errorf("packing %s: %w", root, err)
	}
	settings, err := json.Marshal(config)
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for file, content := range map[string][]byte{
		"layer.tar":     layer,
		"config.json":   fmt.Appendf(nil, `{"os":"linux","architecture":%q,"config":%s,"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`, runtime.GOARCH, settings, sha256.Sum256(layer)),
		"manifest.json": fmt.Appendf(nil, `[{"Config":"config.json","RepoTags":[%q],"Layers":["layer.tar"]}]`, name),
	} {
		// Writing to memory, with a true size, can't fail.
		_ = w.WriteHeader(&tar.Header{Name: file, Mode: 0o644, Size: int64(len(content))})
		_, _ = w.Write(content)
	}
	_ = w.Close()
	cmd := l.Command(l.Tools.Path("ctr"), "--namespace=k8s.io", "images", "import", "--local", "-")
	cmd.Stdin = &archive
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("loading %s: %w: %s", name, err, output)
	}
	return nil
}
