package api

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// Version 1 as it is stored. These texts must stay readable for good.
const (
	inventoryV1 = `{"v":1,"gpus":[{"uuid":"GPU-1a","index":0,"model":"NVIDIA L40S","physicalMiB":45490,"memoryMiB":45490,"slots":10,"numa":0,"healthy":true}]}`
	grantV1     = `{"v":1,"podUID":"33c4","node":"n1","containers":{"main":[{"uuid":"GPU-1a","memoryMiB":3000,"cores":30}]}}`
)

func readGrant(text string) (Grant, error) {
	return ReadGrant(map[string]string{GrantAnnotation: text}, "33c4", "n1")
}

func TestVersion1IsReadAndWrittenUnchanged(t *testing.T) {
	if inv, err := ParseInventory(inventoryV1); err != nil || inv.Encode() != inventoryV1 {
		t.Errorf("inventory: %s, %v", inv.Encode(), err)
	}
	if g, err := readGrant(grantV1); err != nil || g.Encode() != grantV1 {
		t.Errorf("grant: %s, %v", g.Encode(), err)
	}
}

func TestInventoryDefaultsAndUnknownFields(t *testing.T) {
	inv, err := ParseInventory(`{"v":1,"later":[],"gpus":[{"uuid":"GPU-a","memoryMiB":100,"slots":1,"later":1}]}`)
	if err != nil || inv.GPUs[0].Physical != 100 {
		t.Fatalf("got %+v, %v", inv, err)
	}
}

func TestCorruptFormatsNameTheCause(t *testing.T) {
	for _, c := range []struct{ text, from, to, want string }{
		{inventoryV1, `]}`, ``, "not valid JSON"},
		{inventoryV1, `"v":1,"gpus":[`, `"v":2,"gpus":[7,`, "version 2"},
		{inventoryV1, `"slots":10`, `"slots":0`, "0 slots"},
		{inventoryV1, `"memoryMiB":45490`, `"memoryMiB":-1`, "impossible memory"},
		{inventoryV1, `GPU-1a`, `../x`, "invalid UUID"},
		{grantV1, `"v":1`, `"v":0`, "version 0"},
		{grantV1, `3000`, `0`, "memoryMiB 0"},
		{grantV1, `3000`, `"3000"`, "malformed"},
		{grantV1, `:30}`, `:101}`, "cores 101"},
		{grantV1, `:30}`, `:30,"whole":true}`, "whole GPU with 30"},
		{grantV1, `}]`, `},{"uuid":"GPU-1a","memoryMiB":1,"cores":30}]`, "twice"},
		{grantV1, `}]`, `},{"uuid":"GPU-1b","memoryMiB":1,"cores":5}]`, "differ"},
	} {
		text := strings.Replace(c.text, c.from, c.to, 1)
		_, err := ParseInventory(text)
		if c.text == grantV1 {
			_, err = readGrant(text)
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", text, err, c.want)
		}
	}
}

func TestACopiedGrantIsInert(t *testing.T) {
	for _, text := range []string{strings.Replace(grantV1, "33c4", "other", 1), strings.Replace(grantV1, "n1", "n2", 1)} {
		if g, err := readGrant(text); err != nil || len(g.Containers) > 0 {
			t.Errorf("%s: got %+v, %v", text, g, err)
		}
	}
}

func TestInitContainersReuseRoomAndSidecarsAddToIt(t *testing.T) {
	spec := &corev1.PodSpec{InitContainers: []corev1.Container{
		{Name: "early"}, {Name: "sidecar", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}, {Name: "late"},
	}}
	for sizes, want := range map[[4]MiB]MiB{{9, 1, 1, 1}: 9, {1, 2, 5, 1}: 7, {1, 2, 1, 4}: 6} {
		g := Grant{Containers: map[string][]Slice{}}
		for i, name := range []string{"early", "sidecar", "late", "main"} {
			g.Containers[name] = []Slice{{UUID: "a", Memory: sizes[i]}}
		}
		if got := g.Held(spec)["a"]; got != (Usage{Memory: want, Slots: 2}) {
			t.Errorf("%v: held %+v, want %d MiB in 2 slots", sizes, got, want)
		}
	}
}

func TestRandomFormatsSurviveStorage(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for range 300 {
		inv, grant := Inventory{V: 1}, Grant{V: 1, PodUID: "33c4", Node: "n1", Containers: map[string][]Slice{}}
		cores := Percent(rng.IntN(101))
		for i := range 1 + rng.IntN(8) {
			size := MiB(1 + rng.IntN(1<<20))
			gpu := GPU{
				UUID: fmt.Sprint("GPU-", i), Index: i, Model: string(rune(rng.IntN(0x3000))), Physical: size, Memory: size * 2,
				Foreign: MiB(rng.IntN(2)), Slots: 1 + rng.IntN(99), NUMA: rng.IntN(4), Healthy: rng.IntN(2) == 0,
			}
			inv.GPUs = append(inv.GPUs, gpu)
			name := fmt.Sprint("c", rng.IntN(3))
			grant.Containers[name] = append(grant.Containers[name], Slice{UUID: gpu.UUID, Memory: size, Cores: cores})
		}
		if got, err := ParseInventory(inv.Encode()); err != nil || !reflect.DeepEqual(got, inv) {
			t.Fatalf("%+v came back as %+v, %v", inv, got, err)
		}
		if got, err := readGrant(grant.Encode()); err != nil || !reflect.DeepEqual(got, grant) {
			t.Fatalf("%+v came back as %+v, %v", grant, got, err)
		}
	}
}

func FuzzParseInventory(f *testing.F) {
	f.Add(inventoryV1)
	f.Fuzz(func(t *testing.T, text string) {
		inv, err := ParseInventory(text)
		if err != nil {
			return
		}
		if again, err := ParseInventory(inv.Encode()); err != nil || again.Encode() != inv.Encode() {
			t.Fatalf("%q does not survive storage: %v", text, err)
		}
	})
}

func FuzzReadGrant(f *testing.F) {
	f.Add(grantV1)
	f.Fuzz(func(t *testing.T, text string) {
		g, _ := readGrant(text)
		for uuid, u := range g.Held(&corev1.PodSpec{}) {
			if u.Memory < 1 || u.Cores < 0 || !validUUID.MatchString(uuid) {
				t.Fatalf("%q holds %+v on %q", text, u, uuid)
			}
		}
	})
}
