package runtime

import (
	"fmt"
	"os"
	"regexp"
	"strings"
)

// A container's cgroup is named for its ID: bare under cgroupfs, and as
// cri-containerd-ID.scope, crio-ID.scope or SLICE:cri-containerd:ID under systemd.
var containerID = regexp.MustCompile(`[/:-]([0-9a-f]{64})(?:\.scope)?(?:/|$)`)

// Process is a process of the host.
type Process struct {
	Command string
	// Container is empty for a process outside containers.
	Container string
}

// ReadProcess returns false for a process that has ended.
func ReadProcess(pid int) (Process, bool) {
	cgroups, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
	return Process{strings.TrimSpace(string(command)), containerOf(string(cgroups))}, err == nil
}

// containerOf takes the outermost ID, since a container can name the cgroups below its own.
func containerOf(cgroups string) string {
	for line := range strings.Lines(cgroups) {
		if m := containerID.FindStringSubmatch(strings.TrimSpace(line)); m != nil {
			return m[1]
		}
	}
	return ""
}
