// Command gpuslice is the scheduler, the node plugin, and the tools that look at both.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/urfave/cli/v2"
	"k8s.io/klog/v2"

	"github.com/gpuslice/gpuslice/internal/text"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	app := newApp()
	if err := app.RunContext(ctx, flagsFirst(app, os.Args)); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %s\n", app.Name, text.Plain(err.Error()))
		os.Exit(1)
	}
}

func newApp() *cli.App {
	app := &cli.App{
		Name: "gpuslice", Usage: "share NVIDIA GPUs between Kubernetes pods", Version: buildVersion(), HideHelpCommand: true,
		Commands: []*cli.Command{
			statusCommand(), explainCommand(), simulateCommand(), doctorCommand(), inspectCommand(), uninstallCommand(), schedulerCommand(), pluginCommand(),
		},
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return fmt.Errorf("there is no command %q: see %s --help", c.Args().First(), c.App.Name)
			}
			return cli.ShowAppHelp(c)
		},
		OnUsageError: usageError,
	}
	if filepath.Base(os.Args[0]) == "kubectl-gpuslice" {
		app.Name, app.HelpName = "kubectl gpuslice", "kubectl gpuslice"
	}
	for _, command := range app.Commands {
		command.OnUsageError, command.HideHelpCommand, command.Before = usageError, true, begin
		command.Flags = append(command.Flags, stringFlag("log-level", "info", "debug, info, warn or error"))
	}
	return app
}

func usageError(c *cli.Context, err error, _ bool) error {
	return fmt.Errorf("%w: see %s --help", err, c.Command.HelpName)
}

// begin sets up the log, and refuses arguments that a command doesn't take.
func begin(c *cli.Context) error {
	var level slog.Level
	if level.UnmarshalText([]byte(c.String("log-level"))) != nil {
		return fmt.Errorf("--log-level is %q: pass debug, info, warn or error", c.String("log-level"))
	}
	slog.SetDefault(slog.New(slog.NewTextHandler(c.App.ErrWriter, &slog.HandlerOptions{Level: level})))
	klog.SetSlogLogger(slog.Default())
	allowed := 0
	if c.Command.ArgsUsage != "" {
		allowed = 1
	}
	if c.NArg() > allowed {
		return usageError(c, fmt.Errorf("unexpected argument %q", c.Args().Get(allowed)), false)
	}
	return nil
}
