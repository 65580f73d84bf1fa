//go:build linux

package lab

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/gpuslice/gpuslice/test/internal/plane"
)

const bridge = "lab0"

// Init is PID 1 inside. It furnishes the namespaces, reports on stdout, and then only reaps.
func Init() error {
	if os.Getpid() != 1 {
		return errors.New("only bin/lab up runs this")
	}
	for _, step := range []func() error{mountPrivate, hideSysctls, makeNetwork} {
		if err := step(); err != nil {
			fmt.Print(err)
			return err
		}
	}
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, unix.SIGCHLD)
	fmt.Print("ready")
	for range ended {
		for pid := 1; pid > 0; {
			pid, _ = unix.Wait4(-1, nil, unix.WNOHANG, nil)
		}
	}
	return nil
}

func mount(source, target, kind string, flags uintptr) error {
	options := ""
	if kind == "tmpfs" {
		options = "mode=755"
	}
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mounting %s: %w", target, err)
	}
	return nil
}

func mountPrivate() error {
	// Nothing may be mounted before this has worked, or it would show on the host.
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE); err != nil {
		return err
	}
	theirs := []string{"kubelet", "containerd", "cni", "gpuslice"}
	return errors.Join(
		unix.Sethostname([]byte(Node)),
		mount("proc", "/proc", "proc", 0),
		shadow("/run", func(name string) bool { return name == filepath.Base(StateDir) }),
		shadow("/var/lib", func(name string) bool { return !slices.Contains(theirs, name) }),
		mount("tmpfs", "/var/log", "tmpfs", 0),
		os.MkdirAll(scratch, 0o755),
	)
}

// shadow covers a directory with an empty one in memory, and puts back the directories to keep.
// Mounting on the ones to hide would mean making them on the host first.
func shadow(dir string, keep func(name string) bool) error {
	hidden, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer hidden.Close()
	entries, err := hidden.ReadDir(-1)
	if err = errors.Join(err, mount("tmpfs", dir, "tmpfs", 0)); err != nil {
		return err
	}
	for _, entry := range entries {
		if target := filepath.Join(dir, entry.Name()); entry.IsDir() && keep(entry.Name()) {
			err = errors.Join(err, os.Mkdir(target, 0o755), mount(fmt.Sprintf("/proc/self/fd/%d/%s", hidden.Fd(), entry.Name()), target, "", unix.MS_BIND|unix.MS_REC))
		}
	}
	return err
}

// hideSysctls shows the kubelet the values that it wants, so that it doesn't set them on the host.
func hideSysctls() (err error) {
	for name, value := range map[string]string{
		"vm/overcommit_memory": "1", "vm/panic_on_oom": "0", "kernel/panic": "10", "kernel/panic_on_oops": "1",
		"kernel/keys/root_maxkeys": "1000000", "kernel/keys/root_maxbytes": "25000000",
	} {
		file := filepath.Join(scratch, filepath.Base(name))
		if _, missing := os.Stat("/proc/sys/" + name); missing == nil {
			err = errors.Join(err, os.WriteFile(file, []byte(value+"\n"), 0o644), mount(file, "/proc/sys/"+name, "", unix.MS_BIND))
		}
	}
	return errors.Join(err, mount("", "/", "", unix.MS_REC|unix.MS_SHARED))
}

// makeNetwork gives the node the API server's service address too, in place of kube-proxy.
func makeNetwork() error {
	if err := netlink.LinkAdd(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: bridge, TxQLen: -1, HardwareAddr: []byte{2, 0, 0, 0, 0, 1}}}); err != nil {
		return fmt.Errorf("making a bridge: %w", err)
	}
	for name, cidr := range map[string]string{"lo": plane.ServiceIP + "/32", bridge: nodeIP + "/22"} {
		link, err := netlink.LinkByName(name)
		address, parseErr := netlink.ParseAddr(cidr)
		if err = errors.Join(err, parseErr); err == nil {
			err = errors.Join(netlink.AddrAdd(link, address), netlink.LinkSetUp(link))
		}
		if err != nil {
			return fmt.Errorf("setting up %s: %w", name, err)
		}
	}
	return nil
}
