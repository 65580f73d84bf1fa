package main

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	nriplugin "github.com/gpuslice/gpuslice/nri-plugin"
)

// hostFlags are shared by the commands that run on a node. The chart sets them by variables,
// so that doctor and inspect see the plugin's settings when run in its pod.
func hostFlags() []cli.Flag {
	hostname, _ := os.Hostname() // Without one, the plugin asks for --node-name.
	nodeName := stringFlag("node-name", strings.ToLower(hostname), "this node's name")
	nodeName.DefaultText = "the host name"
	return append([]cli.Flag{
		nodeName,
		stringFlag("host-root", "/", "where the host's root is mounted"),
		stringFlag("driver-root", "", "the driver's root on the host; by default /run/nvidia/driver, else /"),
		stringFlag("nri-socket", "/var/run/nri/nri.sock", "the runtime's NRI socket"),
		stringFlag("cri-socket", "", "the runtime's CRI socket on the host; by default it is looked for"),
		stringFlag("runtime-config", "", "containerd's config file on the host; by default the one that it runs with"),
		stringFlag("kubelet-dir", "/var/lib/kubelet", "the directory that holds the kubelet's device-plugins"),
		stringFlag("cdi-dir", "/var/run/cdi", "where to write the CDI spec"),
		stringFlag("state-dir", "/var/lib/gpuslice", "where to keep the limiter, containers' files and resized grants"),
		stringFlag("limiter", nriplugin.BuiltinLimiter, "builtin, none, or the path of HAMi-core's libvgpu.so on the host"),
	}, parserFlags()...)
}

func hostFrom(c *cli.Context) (nriplugin.Host, error) {
	parser, err := parserFrom(c)
	return nriplugin.Host{
		NodeName: c.String("node-name"), Root: filepath.Clean(c.String("host-root")), DriverRoot: c.String("driver-root"),
		NRISocket: c.String("nri-socket"), CRISocket: c.String("cri-socket"), RuntimeConfig: c.String("runtime-config"),
		KubeletDir: c.String("kubelet-dir"), CDIDir: c.String("cdi-dir"), StateDir: c.String("state-dir"),
		Limiter: c.String("limiter"), Namespace: c.String("namespace"), Parser: parser,
	}, err
}
