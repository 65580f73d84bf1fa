//go:build linux && cgo

package nriplugin

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/internal/files"
)

// resizedGrants are the grants in force after live resizes, one file to a pod. They outrank
// the sandbox's annotation, which never changes.
type resizedGrants struct {
	dir    string
	grants map[types.UID]storedGrant
}

type storedGrant struct {
	grant api.Grant
	// at is when the grant was put in force, or read back.
	at  time.Time
	err error
}

func loadResized(host Host) resizedGrants {
	r := resizedGrants{filepath.Join(host.StateDir, "grants"), map[types.UID]storedGrant{}}
	entries, _ := os.ReadDir(r.dir) // Before the first resize there is no directory.
	for _, entry := range entries {
		uid, ok := strings.CutSuffix(entry.Name(), ".json")
		if !ok {
			continue
		}
		stored := storedGrant{at: time.Now()}
		content, err := os.ReadFile(r.path(types.UID(uid)))
		if stored.err = err; err == nil {
			stored.grant, stored.err = api.ReadGrant(map[string]string{api.GrantAnnotation: string(content)}, types.UID(uid), host.NodeName)
		}
		r.grants[types.UID(uid)] = stored
	}
	return r
}

func (r resizedGrants) path(uid types.UID) string { return filepath.Join(r.dir, string(uid)+".json") }

// newest fails for a file that can't be read: the sandbox's grant may be for room given away.
func (r resizedGrants) newest(sandbox api.Grant) (api.Grant, error) {
	switch stored := r.grants[sandbox.PodUID]; {
	case stored.err != nil:
		return sandbox, fmt.Errorf("its resized grant in %s can't be read (%w): it is written again once the API server answers", r.path(sandbox.PodUID), stored.err)
	case stored.grant.Generation > 0 && stored.grant.Generation >= sandbox.Generation:
		return stored.grant, nil
	}
	return sandbox, nil
}

func (r resizedGrants) write(grant api.Grant) error {
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return err
	}
	return files.Replace(r.path(grant.PodUID), []byte(grant.Encode()), 0o600, files.Durable)
}

func (r resizedGrants) remove(uid types.UID) error {
	delete(r.grants, uid)
	return os.RemoveAll(r.path(uid))
}
