package scenario

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuslice/gpuslice/api"
)

const hamiRegister = "hami.io/node-nvidia-register"

type hamiGPU struct {
	ID     string  `json:"id"`
	Index  int     `json:"index"`
	Slots  int     `json:"count"`
	Memory api.MiB `json:"devmem"`
	Model  string  `json:"type"`
	NUMA   int     `json:"numa"`
	Health bool    `json:"health"`
}

// useHAMiInventory gives a node that has only HAMi's register annotation the same GPUs in ours.
func useHAMiInventory(node *corev1.Node) (err error) {
	text := strings.TrimSpace(node.Annotations[hamiRegister])
	if _, ours := node.Annotations[api.InventoryAnnotation]; ours || text == "" {
		return nil
	}
	var gpus []hamiGPU
	if strings.HasPrefix(text, "[") {
		err = json.Unmarshal([]byte(text), &gpus)
	} else {
		gpus, err = parseHAMiList(text)
	}
	if err != nil {
		return fmt.Errorf("%s can't be read: %w", hamiRegister, err)
	}
	var inventory api.Inventory
	for _, g := range gpus {
		inventory.GPUs = append(inventory.GPUs, api.GPU{UUID: g.ID, Index: g.Index, Model: g.Model, Memory: g.Memory, Slots: g.Slots, NUMA: g.NUMA, Healthy: g.Health})
	}
	node.Annotations[api.InventoryAnnotation] = inventory.Encode()
	return nil
}

// parseHAMiList reads uuid,slots,MiB,cores,model,numa,healthy[,index,mode]: for each GPU.
func parseHAMiList(text string) ([]hamiGPU, error) {
	var gpus []hamiGPU
	for entry := range strings.SplitSeq(strings.TrimSuffix(text, ":"), ":") {
		f := strings.Split(strings.TrimSpace(entry), ",")
		if len(f) != 7 && len(f) != 9 {
			return nil, fmt.Errorf("%.80q has %d fields, and a GPU has 7 or 9", entry, len(f))
		}
		var err error
		number := func(text string) int {
			n, problem := strconv.Atoi(text)
			err = errors.Join(err, problem)
			return n
		}
		g := hamiGPU{ID: f[0], Index: len(gpus), Slots: number(f[1]), Memory: api.MiB(number(f[2])), Model: f[4], NUMA: number(f[5]), Health: f[6] == "true"}
		if len(f) == 9 {
			g.Index = number(f[7])
		}
		if err != nil {
			return nil, err
		}
		gpus = append(gpus, g)
	}
	return gpus, nil
}
