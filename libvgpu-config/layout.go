package libvgpuconfig

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	oci "github.com/opencontainers/runtime-spec/specs-go"
)

const limitsName = "limits/limits"

// entry is one of a container's files or directories.
type entry struct {
	name string
	// destination is where it is mounted, if it is. The container may write it if its mode says so.
	destination string
	mode        fs.FileMode
	content     string
}

func (s Store) entries() []entry {
	// Never LD_PRELOAD: it would kill musl programs, whose loader ignores this file.
	preload := entry{"ld.so.preload", preloadPath, 0o644, libraryPath + "\n"}
	if s.Contract == HAMiCore {
		return []entry{
			preload,
			{"vgpu", ContainerDir, fs.ModeDir | 0o777, ""},
			// All of the node's containers share it.
			{"../../vgpulock", "/tmp/vgpulock", fs.ModeDir | 0o777, ""},
			// At the default path, a process that has lost its environment still joins the accounts.
			{"cudevshr.cache", hamiCachePath, 0o666, ""},
		}
	}
	return []entry{
		preload,
		// The directory is mounted, so that a resize can replace the file in it by rename.
		{"limits", ContainerDir + "/limits", fs.ModeDir | 0o755, ""},
		{limitsName, "", 0o644, ""},
		{"ledger", ContainerDir + "/ledger", 0o666, ""},
		{"locks", ContainerDir + "/locks", 0o666, ""},
	}
}

func (s Store) layOut(dir string) error {
	// Only root may come near the files that containers can write.
	err := errors.Join(os.MkdirAll(s.containers(), 0o700), os.MkdirAll(filepath.Dir(dir), 0o700), os.Mkdir(dir, 0o755))
	for _, e := range s.entries() {
		path := filepath.Join(dir, e.name)
		if e.mode.IsDir() {
			err = errors.Join(err, os.MkdirAll(path, e.mode))
		} else {
			err = errors.Join(err, os.WriteFile(path, []byte(e.content), e.mode))
		}
		err = errors.Join(err, os.Chmod(path, e.mode)) // The umask has cut it.
	}
	return err
}

func (s Store) mounts(dir string) []oci.Mount {
	var mounts []oci.Mount
	for _, e := range append(s.entries(), entry{"libvgpu.so", libraryPath, 0o755, ""}) {
		access := "ro"
		if e.mode&0o002 != 0 {
			access = "rw"
		}
		if e.destination != "" {
			mounts = append(mounts, oci.Mount{
				Source: filepath.Join(dir, e.name), Destination: e.destination, Type: "bind", Options: []string{"rbind", "rprivate", "nosuid", "nodev", access},
			})
		}
	}
	return mounts
}
