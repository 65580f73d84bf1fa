//go:build linux

// Command lab runs a real one-node cluster with gpuslice and simulated GPUs.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/test/internal/lab"
	"github.com/gpuslice/gpuslice/test/internal/sim"
	"github.com/gpuslice/gpuslice/test/internal/tools"
)

func main() {
	gpus := []cli.Flag{
		&cli.IntFlag{Name: "gpus", Value: 2, Usage: "how many GPUs to simulate"},
		&cli.IntFlag{Name: "gpu-memory", Value: 81920, Usage: "the `MIB` of each"},
		// The programs are found before sudo, which has another PATH and cache.
		&cli.StringFlag{Name: "tools", Hidden: true},
	}
	app := &cli.App{Name: "lab", Usage: "a real one-node cluster with gpuslice, in private namespaces; only the GPUs are simulated", HideHelpCommand: true, Commands: []*cli.Command{
		{Name: "up", Usage: "start it, and return when the node offers its GPUs", Flags: gpus, Action: func(c *cli.Context) error { _, err := up(c); return err }},
		{Name: "exec", Usage: "run a command inside, with kubectl, helm and gpuslice on PATH", ArgsUsage: "-- COMMAND...", Action: loaded(execute)},
		{Name: "run", Usage: "up, exec and down in one", ArgsUsage: "-- COMMAND...", Flags: gpus, Action: run},
		{Name: "stop", Usage: "stop kubelet, containerd, apiserver, scheduler or nri-plugin", ArgsUsage: "NAME", Action: inside((*lab.Lab).Stop)},
		{Name: "start", Usage: "start one of those again", ArgsUsage: "NAME", Action: inside((*lab.Lab).Start)},
		{Name: "down", Usage: "end it, leaving nothing behind", Action: func(*cli.Context) error { return errors.Join(becomeRoot(), lab.Down()) }},
		{Name: "init", Hidden: true, Action: func(*cli.Context) error { return lab.Init() }},
		{Name: "boot", Hidden: true, Action: inside(func(l *lab.Lab, _ string) error { return l.Boot() })},
		{Name: "runc", Hidden: true, Action: func(c *cli.Context) error { return lab.Runc(c.Args().Slice()) }},
	}, ExitErrHandler: func(*cli.Context, error) {}}
	err := app.Run(os.Args)
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

// exitStatus is that of a command run inside, which has said all there is to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// becomeRoot runs this command again under sudo, with some more flags, unless it is root already.
func becomeRoot(flags ...string) error {
	if os.Geteuid() == 0 {
		return nil
	}
	sudo, err := exec.LookPath("sudo")
	self, selfErr := os.Executable()
	if errors.Join(err, selfErr) != nil {
		return errors.New("the lab needs root, and there is no sudo: run it as root")
	}
	fmt.Fprintln(os.Stderr, "lab: asking for sudo, to run containerd and the kubelet in private namespaces")
	args := append(append([]string{"sudo", "env", "PATH=" + os.Getenv("PATH"), self, os.Args[1]}, flags...), os.Args[2:]...)
	return syscall.Exec(sudo, args, os.Environ())
}

func up(c *cli.Context) (*lab.Lab, error) {
	count, memory := c.Int("gpus"), c.Int("gpu-memory")
	if count < 1 || count > sim.MaxGPUs || memory < 1 || memory > 1<<22 {
		return nil, fmt.Errorf("pass 1 to %d for --gpus, and 1 to %d for --gpu-memory", sim.MaxGPUs, 1<<22)
	}
	self, err := os.Executable()
	l := &lab.Lab{GPUs: sim.Uniform(count, api.MiB(memory))}
	if err == nil {
		l.Repository, err = tools.Repository(self)
	}
	switch {
	case err != nil:
	case c.IsSet("tools"):
		err = json.Unmarshal([]byte(c.String("tools")), &l.Tools)
	default:
		l.Tools, err = tools.Get(l.Repository)
	}
	if err != nil {
		return nil, err
	}
	found, _ := json.Marshal(l.Tools)
	if err := becomeRoot("--tools=" + string(found)); err != nil {
		return nil, err
	}
	// Containers run as other users, and must be able to read what the lab lays out.
	syscall.Umask(0o022)
	return l, l.Up()
}

func run(c *cli.Context) error {
	// An interrupt ends the step that is running, and must not keep the lab from coming down.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	l, err := up(c)
	if err != nil {
		return err
	}
	err = execute(c, l)
	if downErr := lab.Down(); downErr != nil {
		return downErr
	}
	return err
}

func loaded(action func(*cli.Context, *lab.Lab) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		if err := becomeRoot(); err != nil {
			return err
		}
		l, err := lab.Load()
		if err != nil {
			return err
		}
		return action(c, l)
	}
}

// inside runs this same command again in the lab's namespaces.
func inside(action func(*lab.Lab, string) error) cli.ActionFunc {
	return loaded(func(c *cli.Context, l *lab.Lab) error {
		if lab.Inside() {
			return action(l, c.Args().First())
		}
		return passThrough(l.Command(append([]string{l.Bin("lab")}, os.Args[1:]...)...))
	})
}

func execute(c *cli.Context, l *lab.Lab) error {
	if !c.Args().Present() {
		return errors.New("name a command, as in: bin/lab exec -- kubectl get pods")
	}
	return passThrough(l.Command(c.Args().Slice()...))
}

func passThrough(cmd *exec.Cmd) error {
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	// An interactive shell inside handles its own interrupts.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	err := cmd.Run()
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return err
	}
	if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
		return exitStatus(128 + status.Signal())
	}
	return exitStatus(exit.ExitCode())
}
