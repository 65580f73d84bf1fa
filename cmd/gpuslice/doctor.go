package main

import (
	"errors"
	"io"
	"slices"

	"github.com/urfave/cli/v2"
	"k8s.io/client-go/kubernetes"

	nriplugin "github.com/gpuslice/gpuslice/nri-plugin"
)

type doctorReport struct {
	Checks []nriplugin.Check `json:"checks"`
}

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name: "doctor", Usage: "check each thing that the plugin needs, and give the fix", Category: "on a node",
		Flags: slices.Concat(clientFlags(), []cli.Flag{outputFlag(), ownNamespaceFlag()}, hostFlags()),
		Action: func(c *cli.Context) error {
			host, err := hostFrom(c)
			if err != nil {
				return err
			}
			checks := nriplugin.Doctor(c.Context, func() (kubernetes.Interface, error) { return clientFrom(c) }, host)
			err = show(c, doctorReport{checks}, func(w io.Writer, report doctorReport) {
				var t table
				for _, check := range report.Checks {
					t.row(string(check.Verdict), check.Name, check.Detail)
				}
				t.print(w)
			})
			if err == nil && slices.ContainsFunc(checks, func(check nriplugin.Check) bool { return check.Verdict == nriplugin.Fail }) {
				return errors.New("some checks failed: start with the first")
			}
			return err
		},
	}
}
