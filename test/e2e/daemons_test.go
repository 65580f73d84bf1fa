//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	. "github.com/gpuslice/gpuslice/internal/fixture"
	"github.com/gpuslice/gpuslice/test/internal/lab"
)

func (w *world) daemonPods(selector string) []corev1.Pod {
	pods, err := w.Client.CoreV1().Pods(lab.Namespace).List(context.Background(), metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil
	}
	return pods.Items
}

func (w *world) pluginPod() *corev1.Pod {
	return &w.daemonPods("app.kubernetes.io/component=plugin")[0]
}

// signalPlugin reaches the process through containerd, by its container.
func (w *world) signalPlugin(id string, signal syscall.Signal) error {
	_, err := w.lab.Run("ctr", "--namespace=k8s.io", "tasks", "kill", "--signal", strconv.Itoa(int(signal)), strings.TrimPrefix(id, "containerd://"))
	return err
}

// as returns a client for one of the chart's service accounts, with a node in its token if given.
func (w *world) as(account, node string) kubernetes.Interface {
	config, err := clientcmd.BuildConfigFromFlags("", w.lab.Plane().Kubeconfig("admin"))
	w.Must(err)
	config.Impersonate.UserName = "system:serviceaccount:" + lab.Namespace + ":" + account
	if node != "" {
		config.Impersonate.Extra = map[string][]string{"authentication.kubernetes.io/node-name": {node}}
	}
	return kubernetes.NewForConfigOrDie(config)
}

// metrics returns what all of the daemons export.
func (w *world) metrics() string {
	var all strings.Builder
	for _, pod := range w.daemonPods("app.kubernetes.io/name=gpuslice") {
		if response, err := http.Get("http://" + pod.Status.PodIP + ":9394/metrics"); err == nil {
			_, _ = io.Copy(&all, response.Body)
			response.Body.Close()
		}
	}
	return all.String()
}

// metric sums the series of a name that have every part in their labels. It is -1 if there are none.
func (w *world) metric(name string, parts ...string) float64 {
	var values []float64
	for line := range strings.Lines(w.metrics()) {
		if (strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ")) && Contains(line, parts...) == nil {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			values = append(values, value)
		}
	}
	sum := 0.0
	for _, v := range values {
		sum += v
	}
	if len(values) == 0 {
		return -1
	}
	return sum
}

func (w *world) awaitMetric(want float64, name string, parts ...string) {
	w.Helper()
	w.Eventually(func() error { return Equal(fmt.Sprint(name, parts), w.metric(name, parts...), want) })
}

// doctor returns the line of one check, and whether the command failed.
func (w *world) doctor(check string) (line string, failed bool) {
	output, err := w.lab.Run("gpuslice", "doctor")
	lines := strings.Split(output, "\n")
	if i := slices.IndexFunc(lines, func(l string) bool { return strings.Contains(l, " "+check+" ") }); i >= 0 {
		return strings.Join(strings.Fields(lines[i]), " "), err != nil
	}
	return output, err != nil
}

func (w *world) doctorSays(check string, fails bool, parts ...string) {
	w.Helper()
	w.Eventually(func() error {
		line, failed := w.doctor(check)
		if err := Contains(line, parts...); err != nil {
			return err
		}
		return Equal("doctor failed", failed, fails)
	})
}

// setValidator restarts containerd, and does so again with the validator on when the test ends.
func (w *world) setValidator(on bool) {
	w.Must(w.lab.ConfigureContainerd(on))
	w.Must(w.lab.Stop("containerd"))
	w.Must(w.lab.Start("containerd"))
	if !on {
		w.Cleanup(func() { w.setValidator(true) })
	}
}

const mib = 1 << 20
