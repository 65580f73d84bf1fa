// Package files writes files so that no reader ever sees half of one.
package files

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Durability says whether a file must survive a power cut.
type Durability bool

// A hook has no time to wait for the disk, and what it writes dies with its container anyway.
const (
	Durable  Durability = true
	Volatile Durability = false
)

// Replace writes aside and renames. A process that has the old file open or mounted keeps it.
func Replace(path string, content []byte, mode fs.FileMode, durability Durability) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	_, err = f.Write(content)
	err = errors.Join(err, f.Chmod(mode))
	if durability == Durable {
		err = errors.Join(err, f.Sync())
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

// Install copies a program or library into place, unless it is there already.
func Install(from, to string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	if have, err := os.ReadFile(to); err == nil && bytes.Equal(have, content) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	return Replace(to, content, 0o755, Durable)
}
