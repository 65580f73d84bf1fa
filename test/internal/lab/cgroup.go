//go:build linux

package lab

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const cgroupFS = "/sys/fs/cgroup"

// hierarchies returns the one of cgroup v2, or those of v1.
func hierarchies() []string {
	if _, err := os.Stat(cgroupFS + "/cgroup.controllers"); err == nil {
		return []string{cgroupFS}
	}
	roots, _ := filepath.Glob(cgroupFS + "/*/cgroup.procs")
	for i := range roots {
		roots[i] = filepath.Dir(roots[i])
	}
	return roots
}

// makeCgroups gives the kubelet a root of its own, away from any other kubelet's pods.
func makeCgroups() error {
	for _, root := range hierarchies() {
		dir := filepath.Join(root, cgroup)
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		// Under v2 the kubelet needs these in its root. It says which, if one can't be had.
		available, _ := os.ReadFile(filepath.Join(root, "cgroup.controllers"))
		for controller := range strings.FieldsSeq(string(available)) {
			if root == cgroupFS && slices.Contains([]string{"cpu", "cpuset", "memory", "pids", "hugetlb"}, controller) {
				_ = os.WriteFile(filepath.Join(root, "cgroup.subtree_control"), []byte("+"+controller), 0o644)
			}
		}
	}
	return nil
}

func removeCgroups() error {
	return Await("the lab's cgroups to empty", 30*time.Second, func() (err error) {
		for _, root := range hierarchies() {
			var dirs []string
			_ = filepath.WalkDir(filepath.Join(root, cgroup), func(path string, entry fs.DirEntry, err error) error {
				if err == nil && entry.IsDir() {
					dirs = append(dirs, path)
				}
				return nil
			})
			for _, dir := range slices.Backward(dirs) {
				err = errors.Join(err, os.Remove(dir))
			}
		}
		return err
	})
}
