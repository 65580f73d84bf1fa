//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuslice/gpuslice/api"
	. "github.com/gpuslice/gpuslice/internal/fixture"
	"github.com/gpuslice/gpuslice/test/internal/lab"
	"github.com/gpuslice/gpuslice/test/internal/sim"
)

const oneGi = "MEMORY_LIMIT_0=1024m nvidia1 1024"

func (w *world) comesToSee(pod, want string) {
	w.Helper()
	w.Eventually(func() error { return Equal("pod "+pod+" sees", w.sees(pod, "main"), want) })
}

// witness leaves a mark on the node whenever its container starts with no limit.
func (w *world) witness() (Option, func() []string) {
	dir := w.TempDir()
	return func(pod *corev1.Pod) {
			c := &pod.Spec.Containers[0]
			c.Command = []string{"sh", "-c", `test -n "$CUDA_DEVICE_MEMORY_LIMIT_0" && test -e /dev/nvidiactl || touch /marks/` + pod.Name + `; exec probe pause`}
			c.VolumeMounts = []corev1.VolumeMount{{Name: "marks", MountPath: "/marks"}}
			pod.Spec.Volumes = []corev1.Volume{{Name: "marks", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir}}}}
		}, func() (names []string) {
			entries, err := os.ReadDir(dir)
			w.Must(err)
			for _, e := range entries {
				names = append(names, e.Name())
			}
			return names
		}
}

func TestAGPUPodWaitsWhileThePluginIsDown(t *testing.T) {
	w := setup(t, twoGPUs())
	witness, marks := w.witness()
	w.Must(w.lab.Stop("nri-plugin"))
	w.doctorSays("nri-registration", true, "fail", "start the gpuslice plugin")
	w.Create("new", "gpumem=1Gi")
	w.Waits("new", "plugin is silent")
	w.bindByHand("bound", grantOf(w.gpus[0].UUID, 1024), witness)
	w.held("bound", `required plugin "gpuslice" not present`)
	w.start("plain", "", unnamed)
	w.Must(w.lab.Start("nri-plugin"))
	w.mustSee("new", oneGi)
	w.mustSee("bound", oneGi)
	w.Must(Equal("ran without a grant", fmt.Sprint(marks()), "[]"))
	w.doctorSays("inventory", false, "ok", "current")
}

func TestWithoutTheValidatorAMissedContainerIsMadeAgain(t *testing.T) {
	w := setup(t, twoGPUs())
	before := w.start("before", "gpumem=1Gi")
	w.setValidator(false)
	w.doctorSays("validator", false, "warn", "default_validator")
	w.Eventually(func() error { return Contains(w.Events("", lab.Node), "ValidatorOff") })
	w.Must(w.lab.Stop("nri-plugin"))
	w.bindByHand("missed", grantOf(w.gpus[0].UUID, 1024))
	w.bindByHand("once", grantOf(w.gpus[0].UUID, 1024), neverRestart)
	w.mustSee("missed", "")
	w.running("once")
	w.Must(Contains(w.sh("gpuslice", "inspect", "missed"), "started without its grant"))

	w.Must(w.lab.Start("nri-plugin"))
	w.comesToSee("missed", oneGi)
	w.Told("missed", "StartedWithoutGrant")
	w.Await("once", func(pod *corev1.Pod) error {
		return Contains(pod.Status.String(), "Phase:Failed", "Reason:StartedWithoutGrant", "ExitCode:137")
	})
	w.undisturbed(before)

	w.install("plugin.requireValidator=true")
	w.Eventually(func() error { return Contains(w.inventory().Withheld, "validator is off") })
	w.Must(Equal("memory", w.allocatable("nvidia.com/gpumem"), "absent"))
}

func TestAHookThatIsTooSlowStartsNothing(t *testing.T) {
	w := setup(t, twoGPUs())
	witness, marks := w.witness()
	// The sandbox is made first, so that it is the create hook that hangs.
	w.start("slow", "gpumem=1Gi", witness)
	plugin := w.pluginPod().Status.ContainerStatuses[0].ContainerID
	w.Must(w.signalPlugin(plugin, syscall.SIGSTOP))
	w.bindByHand("frozen", grantOf(w.gpus[0].UUID, 1024), witness)
	w.Told("frozen", "Failed:")
	w.Must(w.signalPlugin(plugin, syscall.SIGCONT))
	w.mustSee("frozen", oneGi)
	w.Must(Equal("ran without a grant", fmt.Sprint(marks()), "[]"))
	w.Must(Equal("plugin", w.pluginPod().Status.ContainerStatuses[0].ContainerID, plugin))
}

func TestTheLedgerSurvivesContainerdAndHooksOutlastTheAPIServer(t *testing.T) {
	w := setup(t, twoGPUs())
	var pods []*corev1.Pod
	for i := range 10 {
		w.Create(fmt.Sprint("p", i), "gpumem=1Gi")
	}
	for i := range 10 {
		pods = append(pods, w.running(fmt.Sprint("p", i)))
	}
	synchronized := w.metric("gpuslice_node_hook_duration_seconds_count", "Synchronize")
	w.setValidator(true)
	w.awaitMetric(synchronized+1, "gpuslice_node_hook_duration_seconds_count", "Synchronize")
	w.awaitMetric(10*1024*mib, "gpuslice_node_gpu_memory_granted_bytes")

	w.Must(w.lab.Stop("apiserver"))
	old := strings.TrimPrefix(pods[0].Status.ContainerStatuses[0].ContainerID, "containerd://")
	w.sh("ctr", "--namespace=k8s.io", "tasks", "kill", old)
	w.Eventually(func() error {
		files, _ := os.ReadDir("/var/lib/gpuslice/containers")
		return Equal("made again, and the old files gone", len(files) == 10 && !slices.ContainsFunc(files, func(f os.DirEntry) bool { return f.Name() == old }), true)
	})
	w.Eventually(func() error {
		report, _ := w.lab.Run("gpuslice", "inspect", "p0")
		return Contains(report, "CUDA_DEVICE_MEMORY_LIMIT_0=1024m")
	})
	w.Must(w.lab.Start("apiserver"))
	for _, pod := range pods[1:] {
		w.undisturbed(pod)
	}
}

func TestTheNodeRefusesGrantsThatAreMalformedOrOverfill(t *testing.T) {
	w := setup(t, sim.Uniform(1, 4096))
	uuid := w.gpus[0].UUID
	first := w.start("first", "gpumem=3Gi")
	w.bindByHand("second", grantOf(uuid, 2048))
	w.Await("second", func(pod *corev1.Pod) error { return Contains(pod.Status.String(), "Phase:Failed", "GPUOverbooked") })
	w.bindByHand("malformed", grantOf(uuid, -5))
	w.held("malformed", "memoryMiB -5", "delete the pod")
	w.bindByHand("elsewhere", grantOf("GPU-unknown", 5))
	w.held("elsewhere", "GPU-unknown is not offered")
	w.undisturbed(first)
}

func TestAForceDeletedPodKeepsItsRoomUntilItStops(t *testing.T) {
	w := setup(t, sim.Uniform(1, 4096))
	// As PID 1, sleep ignores SIGTERM.
	w.start("stubborn", "gpumem=3Gi", Command("sleep", "600"), func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(6)) })
	w.Create("next", "gpumem=3Gi")
	w.Waits("next", "too full")
	w.Must(w.lab.Stop("kubelet"))
	w.Remove("stubborn")
	w.Bound("next")
	w.Must(w.lab.Start("kubelet"))
	w.mustSee("next", "MEMORY_LIMIT_0=3072m nvidia0 3072")
	w.awaitMetric(3072*mib, "gpuslice_node_gpu_memory_granted_bytes")
}

func TestBothWaysOfInjectingGiveTheSameContainer(t *testing.T) {
	var specs [2]string
	for i, way := range []string{"runtime", "expand"} {
		w := setup(t, twoGPUs(), "plugin.cdiInjection="+way)
		pod := w.start("p", "gpu=2 gpumem=1Gi", func(pod *corev1.Pod) {
			pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1000))}
		})
		w.mustSee("p", "MEMORY_LIMIT_0=1024m MEMORY_LIMIT_1=1024m nvidia0 nvidia1 1024 1024")
		specs[i] = w.describeSpec(pod)
		w.Must(Contains(specs[i], "nvidia-cdi-hook", "libcuda.so", "/dev/nvidiactl", "NVIDIA_VISIBLE_DEVICES=void"))
		w.cleanUp()
	}
	if specs[0] != specs[1] {
		t.Errorf("by the runtime:\n%s\nexpanded:\n%s", specs[0], specs[1])
	}
}

func TestGPUPodsComeBackFromARebootWithTheirGrants(t *testing.T) {
	for _, validator := range []bool{true, false} {
		t.Run(fmt.Sprint("validator ", validator), func(t *testing.T) {
			w := setup(t, twoGPUs())
			witness, marks := w.witness()
			w.start("a", "gpumem=1Gi", witness)
			w.start("b", "gpumem=80Gi", witness)
			w.Must(w.lab.Stop("nri-plugin"))
			w.setValidator(validator)
			w.Must(w.lab.Reboot())
			if validator {
				w.held("a", "required plugin")
			} else {
				w.Eventually(func() error { return Equal("started early", len(marks()), 2) })
			}
			w.Must(w.lab.Start("nri-plugin"))
			w.comesToSee("a", oneGi)
			w.comesToSee("b", "MEMORY_LIMIT_0=81920m nvidia0 81920")
			w.Must(Equal("ran without a grant", len(marks()) > 0, !validator))
		})
	}
}

func TestAPrivilegedContainerIsLimitedAndWarned(t *testing.T) {
	w := setup(t, twoGPUs())
	w.Create("p", "gpumem=1Gi", func(pod *corev1.Pod) {
		pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
	})
	w.running("p")
	w.Must(Equal("sees", w.in("p", "echo $CUDA_VISIBLE_DEVICES; probe info"), fmt.Sprintf("%s\nuuid=%[1]s total_mib=1024\n", w.gpus[0].UUID)))
	w.Told("p", "can reach every GPU")
}

func TestALostNodeObjectOrCapacityIsPublishedAgain(t *testing.T) {
	w := setup(t, twoGPUs())
	w.PatchNode(lab.Node, `{"status":{"capacity":{"nvidia.com/gpumem":"0"},"allocatable":{"nvidia.com/gpumem":"0"}}}`, "status")
	w.Eventually(func() error { return Equal("memory", w.allocatable("nvidia.com/gpumem"), "163840") })
	w.sh("kubectl", "delete", "node", lab.Node)
	w.Must(w.lab.Stop("kubelet"))
	w.Must(w.lab.Start("kubelet"))
	w.Eventually(func() error {
		return Contains(w.node().Annotations[api.InventoryAnnotation]+w.allocatable("nvidia.com/gpumem"), w.gpus[1].UUID, "}163840")
	})
	w.start("p", "gpumem=1Gi")
}
