//go:build e2e

// Package e2e tests gpuslice from outside, on the lab. It runs inside: see make test-e2e.
package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/gpuslice/gpuslice/api"
	. "github.com/gpuslice/gpuslice/internal/fixture"
	"github.com/gpuslice/gpuslice/scheduler"
	"github.com/gpuslice/gpuslice/test/internal/lab"
	"github.com/gpuslice/gpuslice/test/internal/sim"
)

// world is one test's view of the lab. Tests run one at a time, and each sets up what it needs.
type world struct {
	Cluster
	lab  *lab.Lab
	gpus []sim.GPU
}

// setup gives the node these GPUs, and the chart these values on top of the lab's.
func setup(t *testing.T, gpus []sim.GPU, values ...string) *world {
	t.Helper()
	l, err := lab.Load()
	if err != nil || !lab.Inside() {
		t.Fatalf("run these tests with make test-e2e (%v)", err)
	}
	var client kubernetes.Interface
	if client, err = l.Plane().Client(); err != nil {
		t.Fatal(err)
	}
	w := &world{NewCluster(t, client), l, gpus}
	t.Cleanup(w.cleanUp)
	// NVML's GPUs don't come and go under a loaded driver, so it is unloaded in between.
	if inventory := w.inventory(); len(inventory.GPUs)+len(inventory.Skipped) != len(gpus) && len(inventory.GPUs) > 0 {
		w.Must(sim.Write(lab.DriverRoot, nil))
		w.Eventually(func() error { return Equal("inventory", w.node().Annotations[api.InventoryAnnotation], "") })
	}
	w.writeGPUs()
	w.install(values...)
	w.Eventually(func() error {
		inventory, offered := w.inventory(), 0.0
		for _, g := range inventory.GPUs {
			offered += float64(g.Memory) * mib
			if want := gpus[min(g.Index, len(gpus)-1)]; !g.Healthy || !want.Unified && g.Physical != want.Memory-want.Reserved || g.Foreign > 0 {
				return fmt.Errorf("the inventory still has %+v", g)
			}
		}
		// After an API server's restart, the scheduler's watch may still show the last test's larger GPUs.
		if seen := w.metric("gpuslice_gpu_memory_capacity_bytes", `node="`+lab.Node+`"`); seen > offered {
			return fmt.Errorf("the scheduler still sees %.0f bytes of GPU memory, not %.0f", seen, offered)
		}
		return Equal("GPUs", len(inventory.GPUs)+len(inventory.Skipped), len(gpus))
	})
	return w
}

// install does nothing if the release has these values already.
func (w *world) install(values ...string) {
	w.Helper()
	values = append([]string{"plugin.probeInterval=200ms", "plugin.quietPeriod=2s", "plugin.overuseGrace=1s", "metrics.hami=true"}, values...)
	description := "values " + strings.Join(values, " ")
	if status, _ := w.lab.Run("helm", "status", "gpuslice", "--namespace", lab.Namespace); strings.Contains(status, description+"\n") {
		return
	}
	w.Must(w.lab.Install("--description", description, "--history-max=2", "--set", strings.Join(values, ",")))
}

func (w *world) cleanUp() {
	if w.Failed() {
		logs, _ := w.lab.Run("kubectl", "logs", "--namespace", lab.Namespace, "--selector=app.kubernetes.io/name=gpuslice", "--tail=15", "--prefix")
		w.Log(logs)
		for _, name := range []string{"apiserver", "containerd", "kubelet", "nri-plugin", "scheduler"} {
			_ = w.lab.Start(name)
		}
	}
	w.Eventually(func() error {
		return w.Client.CoreV1().Pods(w.Namespace).DeleteCollection(context.Background(), *metav1.NewDeleteOptions(1), metav1.ListOptions{})
	})
	w.Eventually(func() error { return Equal("pods left", len(w.Pods()), 0) })
}

func (w *world) writeGPUs() { w.Must(sim.Write(lab.DriverRoot, w.gpus)) }

func (w *world) sh(args ...string) string {
	w.Helper()
	output, err := w.lab.Run(args...)
	w.Must(err)
	return output
}

// try runs a script in a container.
func (w *world) try(pod, container, script string) (string, error) {
	return w.lab.Run("kubectl", "exec", "--namespace", w.Namespace, pod, "--container", container, "--", "sh", "-c", script)
}

func (w *world) in(pod, script string) string {
	w.Helper()
	output, err := w.try(pod, "main", script)
	w.Must(err)
	return output
}

// sees returns a container's limits, its GPUs' device nodes and their sizes, on one line.
func (w *world) sees(pod, container string) string {
	output, err := w.try(pod, container, `env | grep ^CUDA_ | sort; ls /dev | grep '^nvidia[0-9]'; probe info 2>/dev/null | cut -d' ' -f2`)
	if err != nil {
		return err.Error()
	}
	return strings.Join(strings.Fields(strings.NewReplacer("CUDA_DEVICE_", "", "total_mib=", "").Replace(output)), " ")
}

func (w *world) mustSee(pod, want string) {
	w.Helper()
	w.running(pod)
	w.Must(Equal("pod "+pod+" sees", w.sees(pod, "main"), want))
}

func isRunning(pod *corev1.Pod) error {
	up := len(pod.Status.ContainerStatuses) > 0 && !slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Running == nil })
	return Equal("running", up, true)
}

func (w *world) running(name string) *corev1.Pod {
	w.Helper()
	return w.Await(name, isRunning)
}

func (w *world) start(name, annotations string, options ...Option) *corev1.Pod {
	w.Helper()
	w.Create(name, annotations, options...)
	return w.running(name)
}

// held waits for the runtime to refuse a container, with every part in the reason.
func (w *world) held(name string, parts ...string) {
	w.Helper()
	w.Await(name, func(pod *corev1.Pod) error { return Contains(States(pod), parts...) })
}

// undisturbed checks that a pod's container is the one that it was.
func (w *world) undisturbed(before *corev1.Pod) {
	w.Helper()
	w.Must(Equal("container of "+before.Name, w.running(before.Name).Status.ContainerStatuses[0].ContainerID, before.Status.ContainerStatuses[0].ContainerID))
}

func (w *world) restartContainer(name string) {
	w.Helper()
	old := w.running(name).Status.ContainerStatuses[0].ContainerID
	w.sh("ctr", "--namespace=k8s.io", "tasks", "kill", strings.TrimPrefix(old, "containerd://"))
	w.Await(name, func(pod *corev1.Pod) error {
		return Equal("restarted", pod.Status.ContainerStatuses[0].ContainerID != old && isRunning(pod) == nil, true)
	})
}

func (w *world) restartPlugin() {
	w.Must(w.lab.Stop("nri-plugin"))
	w.Must(w.lab.Start("nri-plugin"))
}

func (w *world) node() *corev1.Node {
	node, err := w.Client.CoreV1().Nodes().Get(context.Background(), lab.Node, metav1.GetOptions{})
	if err != nil {
		return &corev1.Node{}
	}
	return node
}

func (w *world) allocatable(name corev1.ResourceName) string {
	node := w.node()
	capacity, inCapacity := node.Status.Capacity[name]
	allocatable, inAllocatable := node.Status.Allocatable[name]
	switch {
	case !inCapacity && !inAllocatable:
		return "absent"
	case inCapacity != inAllocatable || !capacity.Equal(allocatable):
		return "capacity and allocatable differ"
	}
	return fmt.Sprint(capacity.Value())
}

func (w *world) inventory() api.Inventory {
	inventory, _ := api.ParseInventory(w.node().Annotations[api.InventoryAnnotation])
	return inventory
}

func (w *world) status() (status scheduler.Status) {
	w.Must(json.Unmarshal([]byte(w.sh("gpuslice", "status", "-o", "json")), &status))
	return status
}

// bindByHand makes a pod for no scheduler, and binds it as gpuslice's would. "UID?" in the grant
// stands for the pod's.
func (w *world) bindByHand(name, grant string, options ...Option) {
	w.Helper()
	pod := w.Create(name, "", append(options, func(pod *corev1.Pod) { pod.Spec.SchedulerName = "nobody" })...)
	w.Must(w.as("gpuslice-scheduler", "").CoreV1().Pods(w.Namespace).Bind(context.Background(), binding(name, pod.UID, grant), metav1.CreateOptions{}))
}

func binding(name string, uid types.UID, grant string) *corev1.Binding {
	return &corev1.Binding{Target: corev1.ObjectReference{Name: lab.Node}, ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{
		api.GrantAnnotation: strings.ReplaceAll(grant, "UID?", string(uid)), "required-plugins.noderesource.dev/container.main": `["gpuslice"]`,
	}}}
}

func grantOf(uuid string, memory api.MiB) string {
	return api.Grant{PodUID: "UID?", Node: lab.Node, Containers: map[string][]api.Slice{"main": {{UUID: uuid, Memory: memory}}}}.Encode()
}

func unnamed(pod *corev1.Pod) { pod.Spec.SchedulerName = "" }

func neverRestart(pod *corev1.Pod) { pod.Spec.RestartPolicy = corev1.RestartPolicyNever }

func twoGPUs() []sim.GPU { return sim.Uniform(2, 81920) }
