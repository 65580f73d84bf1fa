//go:build !linux || !cgo

package nriplugin

import (
	"context"
	"errors"

	"k8s.io/client-go/kubernetes"
)

var errNoNVML = errors.New("this build can't load NVML, which needs Linux and cgo: run the command in the plugin's pod")

// Run needs Linux and cgo.
func Run(context.Context, kubernetes.Interface, Config) error { return errNoNVML }

// Doctor needs Linux and cgo.
func Doctor(context.Context, func() (kubernetes.Interface, error), Host) []Check {
	return []Check{{"build", Fail, errNoNVML.Error()}}
}

// Inspect needs Linux and cgo.
func Inspect(context.Context, Host, string, string) ([]ContainerReport, error) { return nil, errNoNVML }
