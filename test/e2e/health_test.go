//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	deviceplugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/gpuslice/gpuslice/api"
	. "github.com/gpuslice/gpuslice/internal/fixture"
	nriplugin "github.com/gpuslice/gpuslice/nri-plugin"
	"github.com/gpuslice/gpuslice/test/internal/lab"
	"github.com/gpuslice/gpuslice/test/internal/sim"
)

func (w *world) awaitHealth(want string) {
	w.Helper()
	w.Eventually(func() error {
		got := ""
		for _, g := range w.inventory().GPUs {
			got += map[bool]string{true: "+", false: "-"}[g.Healthy]
		}
		return Equal("health", got, want)
	})
}

func TestOneLostGPULeavesSevenServing(t *testing.T) {
	w := setup(t, sim.Uniform(8, 81920))
	before := w.start("on-it", "gpumem=1Gi")
	w.gpus[0].Lost = true
	w.writeGPUs()
	w.awaitHealth("-+++++++")
	w.Told("on-it", "GPUUnhealthy", "GPU is lost")
	w.doctorSays("nvml", true, "GPU 0", "GPU is lost")
	w.Must(Equal("memory", w.allocatable("nvidia.com/gpumem"), "655360"))
	w.Create("new", "gpumem=1Gi")
	w.mustSee("new", "MEMORY_LIMIT_0=1024m nvidia6 1024")
	w.restartPlugin()
	w.awaitHealth("+++++++")
	w.undisturbed(before)
}

func TestAFaultWithdrawsAGPUForAQuietPeriod(t *testing.T) {
	w := setup(t, twoGPUs())
	w.start("on-it", "gpumem=1Gi")
	w.gpus[0].XID, w.gpus[0].XIDs = 79, 1
	w.gpus[1].XID, w.gpus[1].XIDs = 13, 1 // A program's own fault.
	w.writeGPUs()
	w.awaitHealth("-+")
	w.Told("on-it", "fatal XID 79")
	w.awaitHealth("++")
	w.gpus[1].ECC = 1
	w.writeGPUs()
	w.awaitHealth("+-")
	w.Must(Contains(w.inventory().GPUs[1].Reason, "ECC"))
	w.awaitHealth("++")
}

func TestMIGAndUnifiedMemoryGPUsAreSkippedWithTheirReasons(t *testing.T) {
	gpus := sim.Uniform(3, 81920)
	gpus[0].MIG, gpus[1].Unified = true, true
	w := setup(t, gpus)
	w.Eventually(func() error {
		return Contains(w.sh("gpuslice", "status"), "GPU 0 is not offered: in MIG mode", "GPU 1 is not offered", "--unified-memory")
	})
	w.install("plugin.unifiedMemoryMiB=5000")
	w.Create("p", "gpumem-percentage=50 nvidia.com/use-gpuuuid="+gpus[1].UUID)
	w.mustSee("p", "MEMORY_LIMIT_0=2500m nvidia1 2500")
}

func TestMemoryHeldOutsideKubernetesIsNotOffered(t *testing.T) {
	w := setup(t, sim.Uniform(1, 24576))
	host := w.lab.Command("probe", "hold", "20480")
	host.Env = append(os.Environ(), "LD_LIBRARY_PATH="+lab.DriverRoot+"/usr/lib64")
	w.Must(host.Start())
	defer host.Process.Kill() //nolint:errcheck // It has ended, unless the test failed.
	w.Eventually(func() error { return Equal("foreign", w.inventory().GPUs[0].Foreign, 20480) })
	w.doctorSays("foreign-memory", false, fmt.Sprintf("probe (pid %d) holds 20Gi", host.Process.Pid))
	w.Create("big", "gpumem=8Gi")
	w.Waits("big", "largest gap 4Gi")
	w.Must(host.Process.Kill())
	_ = host.Wait()
	w.running("big")
}

func TestEachContainerHasItsOwnUsage(t *testing.T) {
	w := setup(t, twoGPUs())
	w.Create("idle", "gpumem=4Gi", Command("probe", "hold", "1000"))
	w.start("busy", "gpumem=4Gi", Command("probe", "burn", "2000"))
	w.awaitMetric(1000*mib, "gpuslice_container_memory_used_bytes", `pod="idle"`)
	w.awaitMetric(2000*mib, "gpuslice_container_memory_used_bytes", `pod="busy"`)
	w.Eventually(func() error {
		return Equal("busy", w.metric("hami_container_device_utilization_ratio", `pod="busy"`) > 0, true)
	})
	w.awaitMetric(0, "gpuslice_container_utilization_percent", `pod="idle"`)
	w.awaitMetric(3000*mib, "hami_host_gpu_memory_used_bytes")

	var result struct{ Containers []nriplugin.ContainerReport }
	w.Must(json.Unmarshal([]byte(w.sh("kubectl", "exec", "-n", lab.Namespace, w.pluginPod().Name, "--", "gpuslice", "inspect", "idle", "-o", "json")), &result))
	report := result.Containers[0]
	w.Must(Equal("granted and in use", [2]api.MiB{report.Granted[0].Memory, report.InUse[0].Memory}, [2]api.MiB{4096, 1000}))
	w.Must(Contains(fmt.Sprint(report.Injected), "/dev/nvidia1", "LIMIT_0=4096m", "true"))

	watch := w.lab.Command("gpuslice", "inspect", "--watch", "idle")
	output, err := watch.StdoutPipe()
	w.Must(err)
	w.Must(watch.Start())
	rounds := 0
	for lines := bufio.NewScanner(output); rounds < 2 && lines.Scan(); {
		if Contains(lines.Text(), "in use", "1000Mi") == nil {
			rounds++
		}
	}
	w.Must(watch.Process.Signal(os.Interrupt))
	w.Must(watch.Wait())
	w.Must(Equal("rounds", rounds, 2))
}

func TestAContainerThatStaysAboveItsGrantIsEvicted(t *testing.T) {
	w := setup(t, twoGPUs())
	w.install("plugin.unlimitedNamespaces={" + w.Namespace + "}")
	before := w.start("greedy", "gpumem=1Gi", Command("probe", "hold", "2000"))
	modest := w.start("modest", "gpumem=1Gi", Command("probe", "hold", "1024"))
	w.Told("greedy", "GPUMemoryOveruse", "2000Mi of 1Gi")
	w.undisturbed(before)
	w.install("plugin.unlimitedNamespaces={"+w.Namespace+"}", "plugin.onOveruse=evict")
	w.Await("greedy", func(pod *corev1.Pod) error { return Contains(pod.Status.String(), "Phase:Failed", "Reason:Evicted") })
	w.awaitMetric(1024*mib, "gpuslice_node_gpu_memory_used_bytes")
	w.undisturbed(modest)
}

// rival is a device plugin with one device.
type rival struct {
	deviceplugin.UnimplementedDevicePluginServer
}

func (rival) GetDevicePluginOptions(context.Context, *deviceplugin.Empty) (*deviceplugin.DevicePluginOptions, error) {
	return &deviceplugin.DevicePluginOptions{}, nil
}

func (rival) ListAndWatch(_ *deviceplugin.Empty, stream deviceplugin.DevicePlugin_ListAndWatchServer) error {
	err := stream.Send(&deviceplugin.ListAndWatchResponse{Devices: []*deviceplugin.Device{{ID: "a", Health: deviceplugin.Healthy}}})
	<-stream.Context().Done()
	return err
}

func TestANodeOffersNothingUntilTheKubeletLetsGoOfARivalPlugin(t *testing.T) {
	w := setup(t, twoGPUs())
	listener, err := net.Listen("unix", deviceplugin.DevicePluginPath+"rival.sock")
	w.Must(err)
	server := grpc.NewServer()
	deviceplugin.RegisterDevicePluginServer(server, rival{})
	go server.Serve(listener) //nolint:errcheck // It ends with Stop.
	defer server.Stop()
	kubelet, err := grpc.NewClient("unix:"+deviceplugin.KubeletSocket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	w.Must(err)
	defer kubelet.Close()
	_, err = deviceplugin.NewRegistrationClient(kubelet).Register(t.Context(), &deviceplugin.RegisterRequest{
		Version: deviceplugin.Version, Endpoint: "rival.sock", ResourceName: "volcano.sh/vgpu-number",
	})
	w.Must(err)

	w.Eventually(func() error {
		return Equal("theirs and ours", w.allocatable("volcano.sh/vgpu-number")+" "+w.allocatable("nvidia.com/gpumem"), "1 absent")
	})
	server.Stop()
	w.Create("volcano", "", Limits("volcano.sh/vgpu-number=1 volcano.sh/vgpu-memory=1024"))
	w.Waits("volcano", "another GPU device plugin", "volcano.sh/vgpu-number")
	w.doctorSays("device-plugins", true, "fail", "5 minutes")

	// This does at once what the kubelet does after five minutes: it forgets the plugin, and leaves a 0.
	w.Must(w.lab.Stop("kubelet"))
	w.Must(Contains(w.inventory().Withheld, "another GPU device plugin"))
	w.PatchNode(lab.Node, `{"status":{"capacity":{"volcano.sh/vgpu-number":"0"},"allocatable":{"volcano.sh/vgpu-number":"0"}}}`, "status")
	w.Must(os.Remove(deviceplugin.DevicePluginPath + "kubelet_internal_checkpoint"))
	w.Eventually(func() error { return Equal("theirs", w.allocatable("volcano.sh/vgpu-number"), "absent") })
	w.Must(w.lab.Start("kubelet"))
	w.mustSee("volcano", oneGi)
}
