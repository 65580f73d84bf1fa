//go:build linux && cgo

package nriplugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/cdi"
	"github.com/gpuslice/gpuslice/internal/kube"
	"github.com/gpuslice/gpuslice/internal/text"
	"github.com/gpuslice/gpuslice/nri-plugin/internal/driver"
	"github.com/gpuslice/gpuslice/nri-plugin/internal/runtime"
)

const startPlugin = "start the gpuslice plugin on this node, or see its log"

// examination holds what earlier checks found, for the later ones.
type examination struct {
	Host
	connect func() (kubernetes.Interface, error)
	driver  *driver.Driver
	cards   []driver.Card
	spec    *cdi.Spec
	version runtime.Version
}

// Doctor checks each thing that the plugin needs, without the plugin's help.
func Doctor(ctx context.Context, connect func() (kubernetes.Interface, error), host Host) []Check {
	e := &examination{Host: host, connect: connect}
	var checks []Check
	for _, c := range []struct {
		name    string
		failure Verdict
		run     func(context.Context) (string, error)
	}{
		{"driver", Fail, e.checkDriver},
		{"nvml", Fail, e.checkNVML},
		{"cdi-spec", Fail, e.checkSpec},
		{"cdi-hook", Fail, e.checkHook},
		{"runtime", Fail, e.checkRuntime},
		{"nri-socket", Fail, e.checkSocket},
		{"nri-registration", Fail, e.checkRegistration},
		{"validator", Warn, func(context.Context) (string, error) { return "on", e.checkValidator(e.version) }},
		{"default-runtime", Warn, e.checkDefaultRuntime},
		{"device-plugins", Fail, e.checkRivals},
		{"limiter", Fail, e.checkLimiter},
		{"foreign-memory", Warn, e.checkForeign},
		{"inventory", Fail, e.checkInventory},
	} {
		if detail, err := c.run(ctx); err != nil {
			checks = append(checks, Check{c.name, c.failure, err.Error()})
		} else {
			checks = append(checks, Check{c.name, Pass, detail})
		}
	}
	if e.driver != nil {
		e.driver.Close()
	}
	return checks
}

func (e *examination) checkDriver(context.Context) (_ string, err error) {
	if e.driver, err = driver.Open(e.Root, e.DriverRoot); err != nil {
		return "", err
	}
	return fmt.Sprintf("%s, under %s", e.driver.Version, e.driver.Root), nil
}

func (e *examination) checkNVML(context.Context) (_ string, err error) {
	if e.driver == nil {
		return "", errors.New("can't be loaded: fix the driver first")
	}
	if e.cards, err = e.driver.Cards(); err != nil {
		return "", err
	}
	if len(e.cards) == 0 {
		return "", errors.New("it lists no GPU: check nvidia-smi on the node")
	}
	for _, c := range e.cards {
		if c.Err != nil {
			return "", fmt.Errorf("GPU %d: %w: look for its XID in dmesg, and reset or replace it", c.Index, c.Err)
		}
	}
	return text.Count(len(e.cards), "GPU"), nil
}

func (e *examination) checkSpec(context.Context) (_ string, err error) {
	if e.spec, err = cdi.Read(e.CDIDir); err != nil {
		return "", fmt.Errorf("%w: %s", err, startPlugin)
	}
	for _, c := range e.cards {
		if c.Err == nil && !c.MIG && !e.spec.Has(c.UUID) {
			return "", fmt.Errorf("it lacks %s: %s", c.UUID, startPlugin)
		}
	}
	return cdi.Path(e.CDIDir), nil
}

func (e *examination) checkHook(context.Context) (string, error) {
	if e.spec == nil {
		return "", errors.New("unknown: fix the CDI spec first")
	}
	paths := slices.Compact(e.spec.HookPaths())
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || info.Mode()&0o100 == 0 {
			return "", fmt.Errorf("%s is missing or not executable: %s", path, startPlugin)
		}
	}
	return strings.Join(paths, ", "), nil
}

func (e *examination) checkRuntime(ctx context.Context) (string, error) {
	client, err := runtime.Dial(e.Root, e.CRISocket)
	if err != nil {
		return "", err
	}
	defer client.Close()
	if e.version, err = client.Version(ctx); err == nil && !e.version.Supported() {
		err = fmt.Errorf("%s is not supported: use containerd 2.0 or later", e.version)
	}
	return e.version.String(), err
}

func (e *examination) checkSocket(ctx context.Context) (string, error) {
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "unix", e.NRISocket)
	if err != nil {
		return "", noNRI(err)
	}
	return e.NRISocket, conn.Close()
}

func (e *examination) checkRegistration(context.Context) (string, error) {
	if !e.pluginConnected() {
		return "", errors.New("the plugin is not connected to the runtime: " + startPlugin)
	}
	return "connected as " + pluginIndex + "-" + api.PluginName, nil
}

func (e *examination) checkDefaultRuntime(context.Context) (string, error) {
	config, err := e.runtimeConfig()
	if err == nil && config.NVIDIADefault {
		err = fmt.Errorf(`it is nvidia, which hands out GPUs while the plugin is down: set default_runtime_name = "runc" in %s, and restart containerd`, config.Path)
	}
	return "not nvidia", err
}

func (e *examination) checkRivals(context.Context) (string, error) {
	_, err := e.rivalPlugin()
	return "none for GPUs", err
}

func (e *examination) checkLimiter(context.Context) (string, error) {
	if e.Limiter == NoLimiter {
		return "none, by choice: limits are not enforced", nil
	}
	library := e.store().Library()
	if _, err := os.Stat(library); err != nil {
		return "", fmt.Errorf("%s is missing, so slices are refused: check --limiter, and %s", library, startPlugin)
	}
	return e.Limiter + ", at " + library, nil
}

func (e *examination) checkForeign(ctx context.Context) (string, error) {
	_, holdings, err := e.runningContainers(ctx, func(s *cri.PodSandbox) bool { return s.GetAnnotations()[api.GrantAnnotation] != "" })
	if err != nil || e.cards == nil {
		return "", errors.New("unknown: fix the driver and the runtime first")
	}
	var found []string
	for _, p := range attribute(e.cards, holdings).foreign {
		found = append(found, fmt.Sprintf("%s (pid %d) holds %s on %s", p.command, p.PID, p.Memory, p.uuid))
	}
	if len(found) > 0 {
		return "", fmt.Errorf("%s: that memory is not offered until the process ends", strings.Join(found, ", "))
	}
	return "none", nil
}

func (e *examination) checkInventory(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	client, err := e.connect()
	if err != nil {
		return "", err
	}
	node, err := client.CoreV1().Nodes().Get(ctx, e.NodeName, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("%w: check --kubeconfig and --node-name", err)
	}
	published, ok := node.Annotations[api.InventoryAnnotation]
	if !ok {
		return "", errors.New("none is published: " + startPlugin)
	}
	inventory, err := api.ParseInventory(published)
	switch {
	case err != nil:
		return "", fmt.Errorf("%w: %s", err, startPlugin)
	case inventory.Withheld != "":
		return "", errors.New("no GPUs are offered: " + inventory.Withheld)
	case !describes(inventory, e.cards):
		return "", errors.New("it differs from what NVML reports: " + startPlugin)
	}
	lease, err := client.CoordinationV1().Leases(e.Namespace).Get(ctx, api.LeasePrefix+e.NodeName, metav1.GetOptions{})
	if err != nil || !kube.LeaseLooksLive(lease, time.Now()) {
		return "", fmt.Errorf("the plugin's Lease in namespace %s is not being renewed: %s", e.Namespace, startPlugin)
	}
	detail := "current, with " + text.Count(len(inventory.GPUs), "GPU")
	for _, s := range inventory.Skipped {
		detail += fmt.Sprintf("; GPU %d is skipped (%s)", s.Index, s.Reason)
	}
	for _, g := range inventory.GPUs {
		if !g.Healthy {
			return "", fmt.Errorf("GPU %d is withdrawn (%s): it returns after a quiet period; if it doesn't, see dmesg", g.Index, g.Reason)
		}
	}
	return detail, nil
}

func describes(inventory api.Inventory, cards []driver.Card) bool {
	return len(inventory.GPUs)+len(inventory.Skipped) == len(cards) && !slices.ContainsFunc(inventory.GPUs, func(g api.GPU) bool {
		return !slices.ContainsFunc(cards, func(c driver.Card) bool {
			return c.Index == g.Index && (c.Err != nil || c.UUID == g.UUID && cmp.Or(c.Physical, g.Physical) == g.Physical)
		})
	})
}
