//go:build linux

package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// startTime tells a process from a later one with its PID. It is empty for one that has ended.
func startTime(pid int) string {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return ""
	}
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	// A zombie whose other threads are still exiting holds its files and ports.
	if fields[0] == "Z" && fields[17] == "1" {
		return ""
	}
	return fields[19]
}

func pidFile(name string) string { return filepath.Join(StateDir, name+".pid") }

func remember(name string, pid int) error {
	return os.WriteFile(pidFile(name), fmt.Append(nil, pid, " ", startTime(pid)), 0o600)
}

func pidOf(name string) (pid int, running bool) {
	var started string
	content, _ := os.ReadFile(pidFile(name))
	_, err := fmt.Sscan(string(content), &pid, &started)
	return pid, err == nil && startTime(pid) == started
}

// spawn starts a daemon that outlives this process, unless it runs already.
func spawn(name string, args ...string) error {
	if _, running := pidOf(name); running {
		return nil
	}
	log, err := os.OpenFile(filepath.Join(StateDir, "logs", name+".log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = "/", log, log, &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	go cmd.Wait() //nolint:errcheck // Its log says why it ended.
	return remember(name, cmd.Process.Pid)
}

// kill waits for the process to end, and stops asking nicely after 2 s.
func kill(name string, signal syscall.Signal) error {
	start := time.Now()
	return Await(name+" to end", 30*time.Second, func() error {
		pid, running := pidOf(name)
		if !running {
			return nil
		}
		if time.Since(start) > 2*time.Second {
			signal = syscall.SIGKILL
		}
		err := syscall.Kill(pid, signal)
		signal = 0
		return errors.Join(errors.New("it still runs"), err)
	})
}

// Run runs a command inside to its end, and puts its output in any error.
func (l *Lab) Run(args ...string) (string, error) {
	output, err := l.Command(args...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", filepath.Base(args[0]), err, output)
	}
	return string(output), err
}
