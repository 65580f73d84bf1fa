package nriplugin

import "github.com/gpuslice/gpuslice/api"

// Verdict is the outcome of a check.
type Verdict string

// A warning is about a node that works, but less safely than it could.
const (
	Pass Verdict = "ok"
	Warn Verdict = "warn"
	Fail Verdict = "fail"
)

// Check is one of Doctor's findings.
type Check struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	// Detail says what was found, and gives the fix unless the check passed.
	Detail string `json:"detail"`
}

// ContainerReport compares a running container's grant with what it got and what it uses.
type ContainerReport struct {
	Namespace string      `json:"namespace"`
	Pod       string      `json:"pod"`
	Container string      `json:"container"`
	Granted   []api.Slice `json:"granted"`
	Injected  Injected    `json:"injected"`
	// InUse has an entry for each granted slice, unless NVML can't be read.
	InUse []SliceUse `json:"inUse"`
	// Problem says how the three disagree.
	Problem string `json:"problem,omitempty"`
}

// Injected is what the container's OCI spec holds.
type Injected struct {
	Devices []string `json:"devices"`
	// Env is as it was at the container's start. After a resize the limits file outranks it.
	Env     []string `json:"env"`
	Limiter bool     `json:"limiter"`
}

// SliceUse is NVML's figures for one container on one GPU.
type SliceUse struct {
	UUID        string      `json:"uuid"`
	Memory      api.MiB     `json:"memoryMiB"`
	Utilization api.Percent `json:"utilizationPercent"`
}
