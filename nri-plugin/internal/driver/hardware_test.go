//go:build gpu && linux && cgo

package driver

import (
	"os"
	"slices"
	"testing"
)

// TestHardware reads this machine's driver, or the one under GPUSLICE_DRIVER_ROOT.
func TestHardware(t *testing.T) {
	d, err := Open("/", os.Getenv("GPUSLICE_DRIVER_ROOT"))
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	cards, err := d.Cards()
	if err != nil || len(cards) == 0 {
		t.Fatalf("%d GPUs: %v", len(cards), err)
	}
	var uuids []string
	for _, c := range cards {
		t.Logf("driver %s: %+v", d.Version, c)
		if uuids = append(uuids, c.UUID); c.Err != nil || c.Model == "" || c.Physical == 0 {
			t.Errorf("GPU %d is not fully described", c.Index)
		}
	}
	spec, failed, err := d.Spec("/usr/bin/nvidia-cdi-hook", uuids)
	if err != nil || len(failed) > 0 {
		t.Fatal(err, failed)
	}
	if err := spec.Write(t.TempDir()); err != nil {
		t.Fatal(err)
	}
	var nodes []string
	for _, uuid := range uuids {
		own := spec.DeviceNodes(uuid)
		if t.Log(uuid, own); slices.Contains(nodes, own[0]) {
			t.Errorf("%s shares %s with another GPU", uuid, own[0])
		}
		nodes = append(nodes, own...)
	}
}
