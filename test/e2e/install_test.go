//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuslice/gpuslice/api"
	. "github.com/gpuslice/gpuslice/internal/fixture"
	"github.com/gpuslice/gpuslice/test/internal/lab"
)

func TestAnUpgradeLeavesRunningPodsAloneAndNeverLowersWhatTheyRequest(t *testing.T) {
	w := setup(t, twoGPUs())
	before := w.start("running", "", Containers(Container("main", "gpumem=60000"), Container("other", "gpumem=60000")))
	old := w.pluginPod().UID
	w.install("plugin.nodes.lab.excludeGPUs={"+w.gpus[1].UUID+"}", "plugin.nodes.lab.memoryScaling=1.25", "plugin.slots=4")
	w.Must(Equal("a new plugin", w.pluginPod().UID != old, true))
	w.Eventually(func() error {
		return Contains(w.inventory().Encode(), `"physicalMiB":81920,"memoryMiB":102400,"slots":4`, "excluded by the admin")
	})
	w.Must(Equal("memory", w.allocatable("nvidia.com/gpumem"), "120000"))
	w.Must(w.lab.Stop("kubelet"))
	w.Must(w.lab.Start("kubelet"))
	w.start("after", "gpumem=1Gi")
	w.undisturbed(before)
	w.Must(Equal("limits", w.sees("running", "main"), "MEMORY_LIMIT_0=60000m nvidia1 60000"))
	w.cleanUp()
	w.Eventually(func() error { return Equal("memory", w.allocatable("nvidia.com/gpumem"), "102400") })
}

func TestUninstallRefusesUnderGrantsAndThenLeavesNothing(t *testing.T) {
	w := setup(t, twoGPUs(), "taint=true")
	before := w.start("holder", "gpumem=1Gi")
	_, err := w.lab.Run("gpuslice", "uninstall")
	w.Refused(err, w.Namespace+"/holder", "--force")
	_, err = w.lab.Run("gpuslice", "uninstall", "--force", "--wait=0s")
	w.Refused(err, "still runs on 1 node")
	_, err = w.lab.Run("helm", "uninstall", "gpuslice", "--namespace", lab.Namespace)
	w.Refused(err, "grants are live")
	w.undisturbed(before)
	w.Must(Equal("GPUs", len(w.inventory().GPUs), 2))

	w.cleanUp()
	w.sh("helm", "uninstall", "gpuslice", "--namespace", lab.Namespace)
	node := w.node()
	for _, key := range []string{api.InventoryAnnotation, api.FreeAnnotation} {
		w.Must(Equal(key, node.Annotations[key], ""))
	}
	for _, name := range []corev1.ResourceName{"nvidia.com/gpu", "nvidia.com/gpumem", "nvidia.com/gpucores"} {
		w.Must(Equal(string(name), w.allocatable(name), "absent"))
	}
	w.Must(Equal("taints", len(node.Spec.Taints), 0))
	left := w.sh("kubectl", "get", "clusterroles,clusterrolebindings,validatingadmissionpolicies,mutatingadmissionpolicies", "-o", "name")
	w.Must(Equal("something is left", strings.Contains(left, "gpuslice"), false))

	// With the chart gone, the plain manifest can be tried.
	manifest := filepath.Join(t.TempDir(), "gpuslice.yaml")
	w.Must(os.WriteFile(manifest, []byte(w.sh("sh", filepath.Join(w.lab.Repository, "deploy", "manifest.sh"), "--set", "image.repository=lab.local/gpuslice")), 0o600))
	w.sh("kubectl", "apply", "--filename", manifest)
	w.Create("plain", "gpumem=1Gi")
	w.mustSee("plain", "MEMORY_LIMIT_0=1024m nvidia1 1024")
	w.sh("gpuslice", "uninstall", "--force", "--daemonset=gpuslice-plugin")
	w.Must(Equal("memory", w.allocatable("nvidia.com/gpumem"), "absent"))
	w.sh("kubectl", "delete", "--filename", manifest, "--ignore-not-found")
}

func TestEverySeriesOfTheDashboardTheAlertsAndTheDocsIsExported(t *testing.T) {
	w := setup(t, twoGPUs())
	w.start("a", "gpumem=4Gi gpucores=30", Command("probe", "hold", "1000"))
	w.awaitMetric(1000*mib, "hami_vgpu_memory_used_bytes", `{container="main",device_uuid="`+w.gpus[0].UUID+`",namespace="`+w.Namespace+`",pod="a",vdevice_index="0",zone="vGPU"}`)
	w.awaitMetric(4096*mib, "vGPU_device_memory_limit_in_bytes", `podname="a"`, `ctrname="main"`)
	w.awaitMetric(4096*mib, "hami_gpu_memory_allocated_bytes", `{device_cores="100",device_index="0",device_type="NVIDIA Simulated"`)
	w.awaitMetric(0.05, "nodeGPUMemoryPercentage", `{deviceidx="0",deviceuuid="`+w.gpus[0].UUID+`",nodeid="lab",zone="vGPU"}`)
	w.awaitMetric(30, "hami_gpu_core_allocated_ratio")
	w.awaitMetric(1, "gpuslice_scheduler_leader")

	exported := w.metrics()
	for file, least := range map[string]int{"deploy/chart/files/dashboard.json": 10, "deploy/chart/files/alerts.yaml": 9, "docs/metrics.md": 45} {
		content, err := os.ReadFile(filepath.Join(w.lab.Repository, file))
		w.Must(err)
		names := regexp.MustCompile(`\b(gpuslice_|hami_|GPUDevice|nodeGPU|HostGPU|HostCore|vGPU_|Device_util)\w+`).FindAllString(string(content), -1)
		w.Must(Equal(file+" names enough series", len(names) >= least, true))
		for _, name := range names {
			if !regexp.MustCompile(`(?m)^` + name + `(_count)?[{ ]`).MatchString(exported) {
				t.Errorf("%s names %s, which is not exported", file, name)
			}
		}
	}
}

func TestANodeWithNoDriverIdlesAndSaysSoOnce(t *testing.T) {
	w := setup(t, twoGPUs())
	w.sh("helm", "upgrade", "gpuslice", filepath.Join(w.lab.Repository, "deploy", "chart"), "--namespace", lab.Namespace, "--reuse-values", "--force-conflicts", "--set", "plugin.driverRoot=/nowhere")
	w.Must(w.lab.Start("nri-plugin"))
	w.Eventually(func() error { return Equal("memory", w.allocatable("nvidia.com/gpumem"), "absent") })
	w.Create("gpu", "gpumem=1Gi")
	w.Waits("gpu", "Unschedulable")
	w.start("plain", "", unnamed)
	log := w.sh("kubectl", "logs", "--namespace", lab.Namespace, w.pluginPod().Name)
	w.Must(Contains(log, "no NVIDIA driver", "install the driver or set --driver-root"))
	w.Must(Equal(log, [2]int{strings.Count(log, "no NVIDIA driver"), strings.Count(log, "level=ERROR")}, [2]int{1, 0}))
	_, err := w.lab.Run("kubectl", "exec", "--namespace", lab.Namespace, w.pluginPod().Name, "--", "gpuslice", "doctor")
	w.Refused(err, "no NVIDIA driver")
}

func TestANodeWithNoNRISocketTakesNoSlicesAndSaysWhy(t *testing.T) {
	w := setup(t, twoGPUs())
	w.sh("helm", "upgrade", "gpuslice", filepath.Join(w.lab.Repository, "deploy", "chart"), "--namespace", lab.Namespace, "--reuse-values", "--force-conflicts", "--set", "plugin.nriSocket=/run/none/nri.sock")
	w.Eventually(func() error {
		return Contains(w.Events("", lab.Node), "no NRI socket (dial unix /run/none/", "disable = false")
	})
	w.Create("gpu", "gpumem=1Gi")
	w.Waits("gpu", "plugin is silent")
	w.install()
	w.running("gpu")
}
