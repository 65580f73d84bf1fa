package api

import corev1 "k8s.io/api/core/v1"

// Usage is a sum of slices.
type Usage struct {
	Memory MiB
	Cores  Percent
	Slots  int
	// Whole counts the slices that are whole GPUs.
	Whole int
}

// Usage returns what the slice takes from its GPU.
func (s Slice) Usage() Usage {
	u := Usage{Memory: s.Memory, Cores: s.Cores, Slots: 1}
	if s.Whole {
		u.Whole = 1
	}
	return u
}

// Plus returns u + o.
func (u Usage) Plus(o Usage) Usage {
	return Usage{u.Memory + o.Memory, u.Cores + o.Cores, u.Slots + o.Slots, u.Whole + o.Whole}
}

// Minus returns u - o.
func (u Usage) Minus(o Usage) Usage {
	return Usage{u.Memory - o.Memory, u.Cores - o.Cores, u.Slots - o.Slots, u.Whole - o.Whole}
}

func (u Usage) atLeast(o Usage) Usage {
	return Usage{max(u.Memory, o.Memory), max(u.Cores, o.Cores), max(u.Slots, o.Slots), max(u.Whole, o.Whole)}
}

// Lifetime is the steps of a pod's start during which a container runs. Init container i starts
// at step i, and the main containers at the step after the last of those.
type Lifetime struct {
	First, Last int
}

// Overlaps reports whether two containers ever run at once.
func (l Lifetime) Overlaps(o Lifetime) bool { return l.First <= o.Last && o.First <= l.Last }

func lifetimeOf(spec *corev1.PodSpec, container string) Lifetime {
	main := len(spec.InitContainers)
	for i := range spec.InitContainers {
		c := &spec.InitContainers[i]
		if c.Name != container {
			continue
		}
		if c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			return Lifetime{i, main}
		}
		return Lifetime{i, i}
	}
	return Lifetime{main, main}
}

// Held returns what the pod holds on each GPU, by UUID: the most that it uses there at any
// one time. So init containers reuse the pod's room, and sidecars add to it.
func (g Grant) Held(spec *corev1.PodSpec) map[string]Usage {
	held := map[string]Usage{}
	for step := range len(spec.InitContainers) + 1 {
		now := map[string]Usage{}
		for name := range g.Containers {
			if !lifetimeOf(spec, name).Overlaps(Lifetime{step, step}) {
				continue
			}
			for _, s := range g.Booked(name) {
				now[s.UUID] = now[s.UUID].Plus(s.Usage())
			}
		}
		for uuid, u := range now {
			held[uuid] = held[uuid].atLeast(u)
		}
	}
	return held
}
