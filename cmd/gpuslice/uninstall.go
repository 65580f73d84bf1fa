package main

import (
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuslice/gpuslice/internal/nodestate"
)

func uninstallCommand() *cli.Command {
	return &cli.Command{
		Name: "uninstall", Usage: "remove what the plugins left on the Node objects, once they have stopped",
		Flags: slices.Concat(clientFlags(), []cli.Flag{
			ownNamespaceFlag(),
			boolFlag("force", "go on although pods hold grants"),
			stringFlag("daemonset", "", "the plugins' DaemonSet, to delete first"),
			durationFlag("wait", 35*time.Second, "how long to wait for the plugins to stop"),
		}, parserFlags()),
		Action: func(c *cli.Context) error {
			parser, err := parserFrom(c)
			if err != nil {
				return err
			}
			client, err := clientFrom(c)
			if err != nil {
				return err
			}
			u := nodestate.Uninstaller{Client: client, Namespace: c.String("namespace"), Names: parser.Names}
			if !c.Bool("force") {
				err = u.CheckNoGrants(c.Context)
			}
			if err == nil && c.String("daemonset") != "" {
				err = u.StopPlugins(c.Context, c.String("daemonset"), c.Duration("wait"))
			}
			if err == nil {
				err = u.AwaitPlugins(c.Context, c.Duration("wait"))
			}
			if err == nil {
				err = u.Clean(c.Context, func(node string) { line(c.App.Writer, "cleaned node %s", node) })
			}
			if err == nil {
				line(c.App.Writer, "No node offers GPUs through gpuslice.")
			}
			return err
		},
	}
}
