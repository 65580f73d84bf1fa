package api

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
)

// Grant is the slices that the scheduler gave a pod.
type Grant struct {
	V      int       `json:"v"`
	PodUID types.UID `json:"podUID"`
	Node   string    `json:"node"`
	// Containers maps a container's name to its slices, each on a different GPU.
	Containers map[string][]Slice `json:"containers"`
	// Generation counts live resizes.
	Generation int64 `json:"generation,omitempty"`
	// Previous holds the amounts from before a resize, until the node has confirmed it.
	Previous map[string][]Slice `json:"previous,omitempty"`
}

// Slice is part of one GPU.
type Slice struct {
	UUID   string `json:"uuid"`
	Memory MiB    `json:"memoryMiB"`
	// Cores of 0 means no cap, and books nothing.
	Cores Percent `json:"cores"`
	// Whole marks a GPU that is shared with nothing.
	Whole bool `json:"whole,omitempty"`
}

// ReadGrant returns the grant in a pod's annotations. It is empty if there is none, or if it was
// written for another pod or node, as a copy in an exported manifest was.
func ReadGrant(annotations map[string]string, pod types.UID, node string) (Grant, error) {
	text, ok := annotations[GrantAnnotation]
	if !ok {
		return Grant{}, nil
	}
	var g Grant
	if err := decode(text, &g); err != nil {
		return Grant{}, fmt.Errorf("%s %w", GrantAnnotation, err)
	}
	if pod == "" || node == "" || g.PodUID != pod || g.Node != node {
		return Grant{}, nil
	}
	for _, containers := range []map[string][]Slice{g.Containers, g.Previous} {
		for name, slices := range containers {
			if err := checkSlices(slices); err != nil {
				return Grant{}, fmt.Errorf("%s for container %.*q %w", GrantAnnotation, maxValueLen, name, err)
			}
		}
	}
	return g, nil
}

// Booked returns a container's slices as the ledgers count them: during a resize, with the
// larger of the old and the new amounts.
func (g Grant) Booked(container string) []Slice {
	if len(g.Previous[container]) == 0 {
		return g.Containers[container]
	}
	var booked []Slice
	for _, s := range g.Containers[container] {
		for _, old := range g.Previous[container] {
			if old.UUID == s.UUID {
				s.Memory, s.Cores = max(s.Memory, old.Memory), max(s.Cores, old.Cores)
			}
		}
		booked = append(booked, s)
	}
	return booked
}

func checkSlices(slices []Slice) error {
	if len(slices) == 0 || len(slices) > MaxGPUs {
		return fmt.Errorf("has %d slices, outside 1 to %d", len(slices), MaxGPUs)
	}
	seen := uuidSet{}
	for _, s := range slices {
		if err := seen.add(s.UUID); err != nil {
			return err
		}
		switch {
		case s.Memory < 1 || s.Memory > maxMemory:
			return fmt.Errorf("has memoryMiB %d, outside 1 to %d", s.Memory, maxMemory)
		case s.Cores < 0 || s.Cores > AllCores:
			return fmt.Errorf("has cores %d, outside 0 to 100", s.Cores)
		case s.Whole && s.Cores != AllCores:
			return fmt.Errorf("has a whole GPU with %d cores", s.Cores)
		case s.Cores != slices[0].Cores || s.Whole != slices[0].Whole:
			// A container has one SM limit, and either has a limiter or doesn't.
			return errors.New("has slices that differ in cores or in being whole")
		}
	}
	return nil
}

// Encode returns the value of [GrantAnnotation], in the current version.
func (g Grant) Encode() string {
	g.V = formatVersion
	if g.Containers == nil {
		g.Containers = map[string][]Slice{}
	}
	return encode(g)
}
