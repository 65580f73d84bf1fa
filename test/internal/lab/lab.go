//go:build linux

// Package lab runs a real one-node cluster in private PID, mount and network namespaces. Only
// the GPU driver is simulated.
package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gpuslice/gpuslice/test/internal/plane"
	"github.com/gpuslice/gpuslice/test/internal/sim"
	"github.com/gpuslice/gpuslice/test/internal/tools"
)

const (
	// Node is the node's name, and Namespace that of the Helm release.
	Node      = "lab"
	Namespace = "gpuslice"
	// StateDir is the only directory that the lab makes on the host. It holds the logs.
	StateDir = "/run/gpuslice-lab"
	// DriverRoot is where the GPU Operator would put a driver.
	DriverRoot = "/run/nvidia/driver"

	// scratch is in memory, and only inside.
	scratch   = "/run/lab"
	nodeIP    = "10.244.0.1"
	cgroup    = "gpuslice-lab"
	insideEnv = "GPUSLICE_LAB_INSIDE"
)

// Lab is what was decided when the lab was brought up.
type Lab struct {
	Repository string
	Tools      tools.Set
	GPUs       []sim.GPU
}

// Load returns the lab that is up.
func Load() (*Lab, error) {
	var l Lab
	content, err := os.ReadFile(filepath.Join(StateDir, "lab.json"))
	if _, running := pidOf("init"); errors.Is(err, fs.ErrNotExist) || !running && !Inside() {
		return nil, errors.New("the lab is not up: run bin/lab up")
	}
	if err == nil {
		err = json.Unmarshal(content, &l)
	}
	return &l, err
}

// Inside reports whether this process is in the lab's namespaces.
func Inside() bool { return os.Getenv(insideEnv) != "" }

// Bin returns the path of something that make build left.
func (l *Lab) Bin(name string) string { return filepath.Join(l.Repository, "bin", name) }

// Plane returns the control plane, which can be reached only from inside.
func (l *Lab) Plane() plane.Plane {
	return plane.Plane{Tools: l.Tools, Dir: filepath.Join(StateDir, "pki"), Bind: "0.0.0.0", Advertise: nodeIP, Port: 443, EtcdPort: 2379, PeerPort: 2380}
}

// Up returns when the node offers its GPUs. On failure it leaves the logs, and nothing running.
func (l *Lab) Up() error {
	if _, running := pidOf("init"); running {
		return errors.New("the lab is up already: run bin/lab down first")
	}
	content, err := json.Marshal(l)
	if err = errors.Join(err, Down(), os.MkdirAll(filepath.Join(StateDir, "logs"), 0o700)); err != nil {
		return err
	}
	err = errors.Join(os.WriteFile(filepath.Join(StateDir, "lab.json"), content, 0o600), makeCgroups())
	if err == nil {
		err = l.startInit()
	}
	if err == nil {
		boot := l.Command(l.Bin("lab"), "boot")
		boot.Stdout, boot.Stderr = os.Stderr, os.Stderr
		err = boot.Run()
	}
	if err != nil {
		return errors.Join(fmt.Errorf("%w: the logs are in %s/logs until bin/lab down", err, StateDir), stopAll())
	}
	return nil
}

// startInit returns once the namespaces are furnished. Init then closes its output, with any error in it.
func (l *Lab) startInit() error {
	cmd := exec.Command(l.Bin("lab"), "init")
	cmd.Env = append(os.Environ(), insideEnv+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setsid: true, Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
	}
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return fmt.Errorf("making the lab's namespaces, which needs root outside a restricted container: %w", err)
	}
	if err := remember("init", cmd.Process.Pid); err != nil {
		return errors.Join(err, cmd.Process.Kill())
	}
	message := make([]byte, 4096)
	n, _ := output.Read(message)
	go cmd.Wait() //nolint:errcheck // It only ever ends by being killed.
	if string(message[:n]) != "ready" {
		return fmt.Errorf("setting up the lab's namespaces: %s", message[:n])
	}
	return nil
}

// Command returns a command that runs inside, with the programs on PATH and the kubeconfig set.
func (l *Lab) Command(args ...string) *exec.Cmd {
	if Inside() {
		return exec.Command(args[0], args[1:]...)
	}
	pid, _ := pidOf("init")
	dir, _ := os.Getwd()
	// The shell changes directory by name, so that it ends up among the lab's mounts.
	cmd := exec.Command("nsenter", slices.Concat(
		[]string{"--target", strconv.Itoa(pid), "--pid", "--mount", "--net", "--uts", "--ipc", "--", "sh", "-c", `cd "$0" 2>/dev/null; exec "$@"`, dir}, args)...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.Contains(strings.ToLower(strings.Split(v, "=")[0]), "_proxy") }),
		insideEnv+"=1", "CONTAINERD_SUPPRESS_DEPRECATION_WARNINGS=true", "KUBECONFIG="+l.Plane().Kubeconfig("admin"), "KUBECACHEDIR="+scratch+"/kubectl", "HELM_CACHE_HOME="+scratch+"/helm",
		"PATH="+strings.Join([]string{l.Bin(""), l.Tools.Dir, os.Getenv("PATH"), "/usr/sbin:/sbin"}, ":"))
	return cmd
}

// Down leaves no process, mount or cgroup, whatever state the lab is in.
func Down() error {
	if Inside() {
		return errors.New("this would end itself: run it outside the lab")
	}
	if err := stopAll(); err != nil {
		return err
	}
	return os.RemoveAll(StateDir)
}

// stopAll needs to kill only init. Every process inside ends with it, and so every mount.
func stopAll() error { return errors.Join(kill("init", syscall.SIGKILL), removeCgroups()) }

// Await polls until check succeeds, and otherwise returns its last error.
func Await(what string, limit time.Duration, check func() error) error {
	for deadline := time.Now().Add(limit); ; time.Sleep(100 * time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %s for %s: %w", limit, what, err)
		}
	}
}
