package api

import (
	"errors"
	"fmt"
	"strings"
)

// Policy chooses among the nodes, or among a node's GPUs, that have room.
type Policy string

const (
	// Compact prefers the place that strands the least GPU, given the mix of pods in the cluster.
	Compact Policy = "compact"
	// Binpack prefers the fullest, which keeps large gaps open elsewhere.
	Binpack Policy = "binpack"
	// Spread prefers the emptiest.
	Spread Policy = "spread"
)

const (
	nodePolicyKey     = "gpuslice.io/node-policy"
	gpuPolicyKey      = "gpuslice.io/gpu-policy"
	hamiNodePolicyKey = "hami.io/node-scheduler-policy"
	hamiGPUPolicyKey  = "hami.io/gpu-scheduler-policy"
)

// UnmarshalText reads a policy's name.
func (p *Policy) UnmarshalText(text []byte) error {
	switch name := Policy(strings.ToLower(strings.TrimSpace(string(text)))); name {
	case Compact, Binpack, Spread:
		*p = name
		return nil
	}
	return errors.New("is not a policy: write compact, binpack or spread")
}

// parsePolicy reads one choice from our key and HAMi's.
func parsePolicy(annotations map[string]string, ourKey, hamiKey string) (Policy, error) {
	var chosen Policy
	for _, key := range []string{ourKey, hamiKey} {
		text, ok := annotations[key]
		// Every policy is topology-aware here: several GPUs are always the best-linked set.
		if !ok || key == hamiGPUPolicyKey && strings.EqualFold(strings.TrimSpace(text), "topology-aware") {
			continue
		}
		var p Policy
		if err := p.UnmarshalText([]byte(text)); err != nil {
			return "", invalid(key, text, err)
		}
		if chosen != "" && chosen != p {
			return "", fmt.Errorf("%s says %s but %s says %s: remove one", ourKey, chosen, hamiKey, p)
		}
		chosen = p
	}
	return chosen, nil
}
