//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuslice/gpuslice/api"
	. "github.com/gpuslice/gpuslice/internal/fixture"
	"github.com/gpuslice/gpuslice/test/internal/lab"
	"github.com/gpuslice/gpuslice/test/internal/sim"
)

func (w *world) apply(example string) {
	w.sh("kubectl", "apply", "--namespace", w.Namespace, "--filename", filepath.Join(w.lab.Repository, "deploy", "examples", example+".yaml"))
}

func TestAnAnnotatedPodGetsItsSliceAndOnlyItsGPUsDeviceNode(t *testing.T) {
	w := setup(t, twoGPUs())
	w.apply("annotated")
	w.Create("plain", "", unnamed)
	// The GPU with index 0 has minor number 1.
	w.mustSee("annotated", "MEMORY_LIMIT_0=4096m SM_LIMIT=30 nvidia1 4096")
	w.Must(Equal("GPU", w.Bound("annotated").Containers["main"][0].UUID, w.gpus[0].UUID))
	w.Must(Contains(w.in("annotated", "probe info"), w.gpus[0].UUID))
	w.mustSee("plain", "")
	w.Must(Equal("scheduler", w.Get("plain").Spec.SchedulerName, "default-scheduler"))
	w.Must(Equal("variable", w.in("plain", "echo $NVIDIA_VISIBLE_DEVICES"), "void\n"))
}

func TestTheRemainderShowsEverywhereAndReturns(t *testing.T) {
	w := setup(t, twoGPUs())
	remainder := func(free api.MiB, line string) {
		t.Helper()
		w.Eventually(func() error { return Equal("free", w.node().Annotations[api.FreeAnnotation], line) })
		w.Must(Equal("status", w.status().Nodes[0].GPUs[0].Free.Memory, free))
		for _, name := range []string{"gpuslice_gpu_memory_free_bytes", "gpuslice_node_gpu_memory_free_bytes"} {
			w.awaitMetric(float64(free)*mib, name, w.gpus[0].UUID)
		}
		for name, want := range map[corev1.ResourceName]string{"nvidia.com/gpumem": "163840", "nvidia.com/gpu": "20", "nvidia.com/gpucores": "200"} {
			w.Must(Equal(string(name), w.allocatable(name), want))
		}
	}
	w.Create("a", "gpumem=4Gi gpucores=30")
	w.start("b", "gpumem=6Gi")
	remainder(71680, "153600 of 163840 MiB, 170 cores, 18 slots; largest slice 81920 MiB")
	w.Must(Contains(w.sh("gpuslice", "status"), "[#.........]  10Gi/80Gi", w.Namespace+"/a/main (4Gi, 30 cores)", "fits: 80Gi"))
	w.cleanUp()
	remainder(81920, "163840 of 163840 MiB, 200 cores, 20 slots; largest slice 81920 MiB")
}

func TestUnitsMeanTheSameInTheContainer(t *testing.T) {
	w := setup(t, twoGPUs())
	want := map[string]int{}
	for amount, size := range map[string]int{"16Gi": 16384, "512Mi": 512, "8k": 8000, "8000": 8000} {
		name := strings.ToLower(amount)
		w.Create("annotated-"+name, "gpumem="+amount)
		want["annotated-"+name] = size
		if _, err := w.TryCreate(Pod("limited-"+name, "", Limits("gpumem="+amount))); strings.HasSuffix(amount, "i") {
			w.Refused(err, fmt.Sprint("write ", size))
		} else {
			want["limited-"+name] = size
		}
	}
	for name, size := range want {
		w.mustSee(name, fmt.Sprintf("MEMORY_LIMIT_0=%dm nvidia1 %[1]d", size))
	}
}

func TestOnlyTheContainerThatAsksGetsAGPUWhateverItsName(t *testing.T) {
	w := setup(t, twoGPUs())
	long := strings.Repeat("n", 63)
	w.start("five", "", Containers(Container("a", ""), Container(long, "gpumem=1000"), Container("c", ""), Container("d", ""), Container("e", "")))
	for name, want := range map[string]string{"a": "", long: "MEMORY_LIMIT_0=1000m nvidia1 1000", "c": "", "d": "", "e": ""} {
		w.Must(Equal(name, w.sees("five", name), want))
	}
}

func TestTheLastPodWaitsAndStartsWhenRoomIsFreed(t *testing.T) {
	w := setup(t, sim.Uniform(1, 46068), "plugin.nodes.lab.slots=30")
	for i := range 23 {
		w.Create(fmt.Sprint("p", i), "gpumem=2000")
	}
	w.Bound("p22")
	w.Create("last", "gpumem=2000")
	w.Waits("last", "Unschedulable", "needs 2000Mi on 1 GPU", "largest gap 68Mi")
	w.awaitMetric(1, "gpuslice_pending_pods", "Unschedulable")
	w.Must(Contains(w.sh("gpuslice", "explain", "last", "-n", w.Namespace), "68Mi would fit now on lab", "fits when"))
	for i := range 23 {
		w.running(fmt.Sprint("p", i))
	}
	w.Must(w.Client.CoreV1().Pods(w.Namespace).Delete(context.Background(), "p0", metav1.DeleteOptions{}))
	w.mustSee("last", "MEMORY_LIMIT_0=2000m nvidia0 2000")
}

func TestASidecarAddsToThePodAndAnInitContainerDoesNot(t *testing.T) {
	w := setup(t, sim.Uniform(1, 6000))
	w.Create("sidecar", "", Limits("gpumem=4000"), Init("side", "gpumem=4000", true))
	w.Waits("sidecar", "Unschedulable", "all of the containers at once")
	w.Create("init", "", Limits("gpumem=4000"), Init("first", "gpumem=4000", false))
	w.mustSee("init", "MEMORY_LIMIT_0=4000m nvidia0 4000")
	w.Must(Contains(w.sh("kubectl", "logs", "-n", w.Namespace, "init", "-c", "first"), "total_mib=4000"))
}

func TestTwoSlicesNeverShareAGPU(t *testing.T) {
	w := setup(t, twoGPUs())
	w.start("big", "gpumem=79Gi")
	w.Create("pair", "gpu=2 gpumem=2Gi")
	w.Waits("pair", "each of 2 GPUs", "only 1 GPU with room")
}

func TestFourPodsOfFourSlicesFillEightGPUs(t *testing.T) {
	w := setup(t, sim.Uniform(8, 81920))
	w.apply("koordinator")
	w.Create("b", "", Limits("koordinator.sh/gpu.shared=4 koordinator.sh/gpu-memory=160Gi"))
	w.Create("c", "gpu=4 gpumem=40Gi")
	w.Create("d", "gpu=4 gpumem=40Gi")
	for _, name := range []string{"koordinator", "b", "c", "d"} {
		w.running(name)
		seen := w.sees(name, "main")
		w.Must(Equal(seen, [3]int{strings.Count(seen, "=40960m"), strings.Count(seen, "nvidia"), strings.Count(seen, " 40960")}, [3]int{4, 4, 4}))
	}
	w.Must(Equal("largest slice", w.status().Largest, nil))
}

func TestWholeGPUsGetNothingPreloadedAndFollowNVLink(t *testing.T) {
	gpus := sim.Uniform(8, 81920)
	w := setup(t, gpus)
	w.Create("all", "", Limits("gpu=8"))
	w.mustSee("all", "nvidia0 nvidia1 nvidia2 nvidia3 nvidia4 nvidia5 nvidia6 nvidia7"+strings.Repeat(" 81920", 8))
	w.in("all", "! test -e /etc/ld.so.preload && ! test -e /usr/local/vgpu")
	w.cleanUp()

	gpus[2].Island, gpus[5].Island = 1, 1
	w.writeGPUs()
	w.restartPlugin()
	w.Eventually(func() error { return Equal("links", fmt.Sprint(w.inventory().GPUs[2].NVLink), "["+gpus[5].UUID+"]") })
	w.Create("pair", "", Limits("gpu=2"))
	w.mustSee("pair", "nvidia2 nvidia5 81920 81920")
}

func TestOtherToolsManifestsRunUnchanged(t *testing.T) {
	w := setup(t, twoGPUs(), "gpuMemoryFactor=10")
	for _, c := range [][2]string{
		{"hami", "MEMORY_LIMIT_0=8000m MEMORY_LIMIT_1=8000m SM_LIMIT=20 nvidia0 nvidia1 8000 8000"},
		{"volcano", "MEMORY_LIMIT_0=3000m SM_LIMIT=50 nvidia1 3000"},
		{"kai", "MEMORY_LIMIT_0=20480m nvidia1 20480"},
		{"time-sliced", "MEMORY_LIMIT_0=8192m nvidia1 8192"},
	} {
		w.apply(c[0])
		w.mustSee(c[0], c[1])
	}
	w.Must(Equal("proxy", w.sees("hami", "proxy"), ""))
}

func TestTheMemoryFactorAppliesOnlyToAnExplicitAmount(t *testing.T) {
	w := setup(t, sim.Uniform(2, 2004), "gpuMemoryFactor=10")
	w.Create("all", "", Limits("volcano.sh/vgpu-number=1"))
	w.mustSee("all", "MEMORY_LIMIT_0=2004m nvidia1 2004")
	w.Create("some", "", Limits("volcano.sh/vgpu-memory=100"))
	w.mustSee("some", "MEMORY_LIMIT_0=1000m nvidia0 1000")
	w.Must(Equal("grants, inventory and allocatable",
		fmt.Sprint(w.Bound("all").Containers["main"][0].Memory, w.Bound("some").Containers["main"][0].Memory, w.inventory().GPUs[0].Memory, " ", w.allocatable("nvidia.com/gpumem")),
		"2004Mi 1000Mi 2004Mi 4008"))
}

func TestACorruptInventoryCostsOnlyItsNode(t *testing.T) {
	w := setup(t, twoGPUs())
	broken := Node("broken", 1, 1000)
	broken.Annotations[api.InventoryAnnotation] = `{"v":1,"gpus":[`
	_, err := w.Client.CoreV1().Nodes().Create(context.Background(), broken, metav1.CreateOptions{})
	w.Must(err)
	defer w.sh("kubectl", "delete", "node", "broken")
	w.Must(Contains(w.sh("gpuslice", "status"), "broken takes no new slices", "not valid JSON", "restart the node's gpuslice plugin"))
	w.Eventually(func() error { return Contains(w.Events("", "broken"), "InvalidInventory") })
	w.start("fine", "gpumem=1Gi")

	w.PatchNode(lab.Node, Annotation(api.InventoryAnnotation, "junk"))
	w.Eventually(func() error { return Equal("GPUs", len(w.inventory().GPUs), 2) })
}
