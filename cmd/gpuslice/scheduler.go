package main

import (
	"errors"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuslice/gpuslice/scheduler"
)

func schedulerCommand() *cli.Command {
	return &cli.Command{
		Name: "scheduler", Usage: "run the scheduler", Category: "daemons",
		Flags: slices.Concat(clientFlags(), daemonFlags(15*time.Second), []cli.Flag{
			ownNamespaceFlag(), listFlag("scheduler-name", "a spec.schedulerName to answer to", "gpuslice"),
		}, settingsFlags()),
		Action: func(c *cli.Context) error {
			settings, err := settingsFrom(c)
			if err != nil {
				return err
			}
			names := list(c, "scheduler-name")
			if len(names) == 0 {
				return errors.New("--scheduler-name is empty: pass a name, such as gpuslice")
			}
			client, err := clientFrom(c)
			if err != nil {
				return err
			}
			return scheduler.Run(c.Context, client, scheduler.Config{
				Settings: settings, Names: names, Namespace: c.String("namespace"), LeaseDuration: c.Duration("lease-duration"),
				Listen: c.String("listen"), HAMiMetrics: c.Bool("hami-metrics"),
			})
		},
	}
}
