//go:build e2e

package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuslice/gpuslice/api"
	. "github.com/gpuslice/gpuslice/internal/fixture"
	"github.com/gpuslice/gpuslice/test/internal/sim"
)

func TestASliceGrowsInPlaceOrIsToldWhyNot(t *testing.T) {
	w := setup(t, sim.Uniform(1, 16384))
	before := w.start("notebook", "gpumem=2Gi", Command("probe", "watch"))
	w.Must(w.Patch("notebook", Annotation("nvidia.com/gpumem", "10Gi")))
	w.Eventually(func() error {
		return Equal("one process saw", w.sh("kubectl", "logs", "-n", w.Namespace, "notebook"), "total_mib=2048\ntotal_mib=10240\n")
	})
	w.allocates("notebook", "probe alloc 9000", "exit 0")
	w.Must(w.Patch("notebook", Annotation("nvidia.com/gpucores", "40")))
	w.Eventually(func() error { return Contains(w.in("notebook", "cat /usr/local/vgpu/limits/limits"), " 10240 40 ") })

	w.start("neighbour", "gpumem=5Gi")
	w.Must(w.Patch("notebook", Annotation("nvidia.com/gpumem", "12Gi")))
	w.Told("notebook", "ResizeRefused", "at most 11Gi")
	w.Remove("neighbour")
	w.Eventually(func() error { return Contains(w.in("notebook", "probe info"), "total_mib=12288") })
	w.undisturbed(before)
}

func TestAShrinkFreesRoomOnlyOnceUsageFitsAndSurvivesRestarts(t *testing.T) {
	w := setup(t, sim.Uniform(1, 16384))
	w.start("large", "gpumem=12Gi")
	w.in("large", "probe hold 8000 >/dev/null 2>&1 & echo $! >/tmp/holder")
	w.awaitMetric(8000*mib, "gpuslice_container_memory_used_bytes")
	w.Create("next", "gpumem=12Gi")
	w.Must(w.Patch("large", Annotation("nvidia.com/gpumem", "4Gi")))
	w.Told("large", "ResizePending", "uses 8000Mi")
	w.allocates("large", "probe alloc 1", "exit 2")
	w.Waits("next", "too full")
	w.Must(Equal("booked", w.status().Nodes[0].GPUs[0].Granted.Memory, 12288))

	w.in("large", "kill $(cat /tmp/holder)")
	w.running("next")
	w.Must(Contains(w.node().Annotations[api.ResizedAnnotation], `"`+string(w.Get("large").UID)+`":1`))
	w.restartPlugin()
	w.restartContainer("large")
	w.restartContainer("next")
	w.mustSee("large", "MEMORY_LIMIT_0=4096m nvidia0 4096")
	w.mustSee("next", "MEMORY_LIMIT_0=12288m nvidia0 12288")
	w.Must(Equal("phase", w.Get("next").Status.Phase, corev1.PodRunning))
}
