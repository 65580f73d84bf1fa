package api

import (
	"slices"
	"strings"
	"testing"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestNVIDIANames(t *testing.T) {
	checkRequests(t, DefaultParser(), []requestCase{
		{"", "cpu=1", "none"},
		{"nvidia.com/gpumem=4Gi; nvidia.com/gpucores=30", "", "4Gi and 30 cores on 1 GPU"},
		{"nvidia.com/gpu=4; nvidia.com/gpumem=40Gi", "", "40Gi on each of 4 GPUs"},
		{"nvidia.com/gpumem-percentage=50%", "", "50% of the memory on 1 GPU"},
		{"nvidia.com/gpumem=4Gi", "nvidia.com/gpu=2", "4Gi on each of 2 GPUs"},
		{"nvidia.com/gpumem=4Gi", "nvidia.com/gpumem=4096", "4Gi on 1 GPU"},
		{"nvidia.com/gpumem=4Gi", "nvidia.com/gpumem=0", "4Gi on 1 GPU"},
		{"", "nvidia.com/gpu=2", "2 whole GPUs"},
		{"", "nvidia.com/gpu=1; nvidia.com/gpumem=0", "1 whole GPU"},
		{"", "nvidia.com/gpucores=20", "all the memory and 20 cores on 1 GPU"},
		{"", "nvidia.com/gpumem=8k; nvidia.com/gpumem-percentage=10", "8000Mi on 1 GPU"},
		{"", "nvidia.com/gpu=0; nvidia.com/gpumem=100", "none"},
		{"", "nvidia.com/gpumem=0", "none"},
		{"nvidia.com/gpumem=4Gi", "nvidia.com/gpu=0", "error: means no GPU"},
		{"nvidia.com/gpumem=4Gi", "nvidia.com/gpumem=4000", "error: differs from 4000Mi"},
		{"nvidia.com/gpu=0", "nvidia.com/gpucores=5", "error: means no GPU"},
		{"nvidia.com/gpu=0", "nvidia.com/gpu=1", "error: differs from 1"},
		{"nvidia.com/gpumem=banana", "nvidia.com/gpu=1", `error: nvidia.com/gpumem="banana"`},
		{"nvidia.com/gpucores=150", "", "error: from 0 to 100"},
		{"nvidia.com/gpumem-percentage=0", "", "error: from 1 to 100"},
		{"", "nvidia.com/gpucores=150", "error: from 0 to 100"},
		{"", "nvidia.com/gpu=65", "error: from 0 to 64"},
		{"", "nvidia.com/gpu=500m", "error: whole number"},
		{"", "nvidia.com/gpumem=16Gi", "error: write 16384"},
		{"", "nvidia.com/gpumem=512Mi", "error: write 512"},
		{"", "nvidia.com/gpumem=8Ki", "error: write 8192"},
		{"", "nvidia.com/gpumem=4G", "error: write 3815"},
		{"", "nvidia.com/gpumem=1e999999999", "error: whole number"},
	})
}

func TestOtherDialects(t *testing.T) {
	const v, k = "volcano.sh/vgpu-", "koordinator.sh/gpu"
	p := DefaultParser()
	p.VolcanoMemoryFactor = 10
	checkRequests(t, p, []requestCase{
		{"", v + "number=1; " + v + "memory=300; " + v + "cores=50", "3000Mi and 50 cores on 1 GPU"},
		{"", v + "number=2", "all the memory on each of 2 GPUs"},
		{"", v + "memory-percentage=25", "25% of the memory on 1 GPU"},
		{"", v + "number=0; " + v + "memory=300", "none"},
		{"", v + "memory=1Gi", "error: units of 10 MiB and take no unit: write 103"},
		{"", "nvidia.com/gpumem=300", "300Mi on 1 GPU"},

		{"", k + ".shared=4; " + k + "-memory=160Gi", "40Gi on each of 4 GPUs"},
		{"", k + ".shared=2; " + k + "-memory-ratio=100; " + k + "-core=60", "50% of the memory and 30 cores on each of 2 GPUs"},
		{"", k + "=50", "50% of the memory and 50 cores on 1 GPU"},
		{"", k + "=200", "2 whole GPUs"},
		{"", k + "-memory-ratio=200", "100% of the memory on each of 2 GPUs"},
		{"", k + "-memory=8Gi; " + k + "-core=200", "4Gi and 100 cores on each of 2 GPUs"},
		{"", k + "=150", "error: multiple of 100"},
		{"", k + "=50; " + k + "-core=50", "error: stands alone"},
		{"", k + "-core=50", "error: exactly one"},
		{"", k + "-memory=1Gi; " + k + "-memory-ratio=50", "error: exactly one"},
		{"", k + ".shared=3; " + k + "-memory-ratio=100", "error: multiple of 3"},
		{"", k + ".shared=2; " + k + "-memory-ratio=400", "error: at most 200"},
		{"", k + "-memory=4096", "error: counts bytes"},

		{"gpu-fraction=0.25", "", "25% of the memory on 1 GPU"},
		{"gpu-memory=2000; gpu-fraction-num-devices=2", "", "2000Mi on each of 2 GPUs"},
		{"gpu-fraction=1", "", "error: below 1"},
		{"gpu-fraction=0.5; gpu-memory=100", "", "error: exactly one"},
		{"gpu-fraction-num-devices=2", "", "error: exactly one"},

		{"", "nvidia.com/gpu.shared=2", "one slot's share of the memory on each of 2 GPUs"},
		{"gpu-fraction=0.5", "nvidia.com/gpu=1", "error: two dialects"},
		{"", v + "number=1; " + k + "=50", "error: Volcano's and Koordinator's"},
	})
}

func TestMisspeltKeysAndPoliciesNameTheFix(t *testing.T) {
	const one = "nvidia.com/gpu=1"
	checkRequests(t, DefaultParser(), []requestCase{
		{"nvidia.com/gpu-mem=4Gi", one, "error: did you mean nvidia.com/gpumem?"},
		{"nvidia.com/GPUMem=4Gi", "", "error: did you mean nvidia.com/gpumem?"},
		{"nvidia.com/gpu-memory-percent=4", "", "error: did you mean nvidia.com/gpumem-percentage?"},
		{"nvidia.com/gpmem=4Gi", one, "error: did you mean nvidia.com/gpumem?"},
		{"gpuslice.io/gpumem=4Gi", one, "error: did you mean nvidia.com/gpumem?"},
		{"", one + "; nvidia.com/gpucore=4", "error: did you mean nvidia.com/gpucores?"},
		{"gpuslice.io/node-polcy=spread", one, "error: did you mean gpuslice.io/node-policy?"},
		{"nvidia.com/use-gputypes=A100", one, "error: did you mean nvidia.com/use-gputype?"},
		{"volcano.sh/vgpu-memory=100", "", "error: move it to"},
		{"gpuslice.io/gpu-policy=tight", one, "error: binpack or spread"},
		{"gpuslice.io/node-policy=spread; hami.io/node-scheduler-policy=binpack", one, "error: remove one"},
		{"nvidia.com/vgpu-mode=mig", one, "error: not supported"},
		{"nvidia.com/numa-bind=yes", one, "error: true or false"},
		{"nvidia.com/use-gpuuuid=" + strings.Repeat("a,", 300), one, "error: at most 256"},
		{"hami.io/gpu-scheduler-policy=topology-aware; nvidia.com/vgpu-mode=hami-core", one, "1 whole GPU"},
		{"hami.io/vgpu-node=n1; nvidia.com/gpu.present=true", "nvidia.com/mig-1g.5gb=1", "none"},
	})
}

func TestRenamedResourcesAndHAMiFactor(t *testing.T) {
	p := DefaultParser()
	p.Names.GPU, p.Names.Memory, p.HAMiMemoryFactor = "corp.example/vgpu", "corp.example/vmem", 1024
	checkRequests(t, p, []requestCase{
		{"", "corp.example/vgpu=2; corp.example/vmem=4", "4Gi on each of 2 GPUs"},
		{"corp.example/vmem=4096", "", "4Gi on 1 GPU"},
		{"", "volcano.sh/vgpu-memory=4", "4Mi on 1 GPU"},
		{"", "nvidia.com/gpu=1", "none"},
		{"nvidia.com/gpumem=4Gi", "", "error: did you mean corp.example/vmem?"},
	})
}

func TestAnnotationsGoToOneContainer(t *testing.T) {
	for annotations, want := range map[string]string{
		"nvidia.com/gpumem=1": "a",
		"nvidia.com/gpumem=1; kubectl.kubernetes.io/default-container=b":                          "b",
		"nvidia.com/gpumem=1; kubectl.kubernetes.io/default-container=gone":                       "a",
		"nvidia.com/gpumem=1; kubectl.kubernetes.io/default-container=b; gpuslice.io/container=i": "i",
		"gpu-fraction=0.5; kubectl.kubernetes.io/default-container=b":                             "a",
		"gpu-fraction=0.5; gpu-fraction-container-name=b":                                         "b",
	} {
		pod := podWith(annotations, container("a", ""), container("b", ""))
		pod.Spec.InitContainers = []corev1.Container{container("i", "")}
		if r, err := DefaultParser().Parse(pod); err != nil || len(r.Containers) != 1 || r.Containers[0].Name != want {
			t.Errorf("%s: got %+v, %v; want only %s", annotations, r.Containers, err, want)
		}
	}
	checkRequests(t, DefaultParser(), []requestCase{{"nvidia.com/gpumem=1; gpuslice.io/container=x", "", "error: names no container"}})
}

func TestPriorityIsAcceptedWithAWarning(t *testing.T) {
	r, err := DefaultParser().Parse(podWith("", container("main", "nvidia.com/gpumem=100; nvidia.com/priority=0")))
	if err != nil || len(r.Containers) != 1 || len(r.Warnings) != 1 {
		t.Fatalf("got %+v, %v", r, err)
	}
}

func TestModelsMatchWholeWords(t *testing.T) {
	for _, c := range []struct {
		annotations, model string
		want               bool
	}{
		{"nvidia.com/use-gputype=A10", "NVIDIA A100-SXM4-80GB", false},
		{"nvidia.com/use-gputype=t4, a100", "NVIDIA A100-SXM4-80GB", true},
		{"gpuslice.io/models=A100 SXM4", "NVIDIA A100-SXM4-80GB", true},
		{"gpuslice.io/models=L4", "NVIDIA L40S", false},
		{"nvidia.com/nouse-gputype=L4", "NVIDIA L40S", true},
		{"gpuslice.io/models=nvidia; nvidia.com/nouse-gputype=l40s", "NVIDIA L40S", false},
	} {
		if s, err := ParseSelector(pairs(c.annotations)); err != nil || s.AllowsModel(c.model) != c.want {
			t.Errorf("%s on %s: want %t (error %v)", c.annotations, c.model, c.want, err)
		}
	}
}

func TestSharesReferToPhysicalMemory(t *testing.T) {
	gpu := &GPU{Physical: 2004, Memory: 4008, Slots: 10}
	for request, want := range map[Request]MiB{
		{}: 2004, {Share: 33 * onePercent}: 661, {Share: 1}: 1, {PerSlot: true}: 400, {Memory: 7}: 7,
	} {
		if got := request.On(gpu).Memory; got != want {
			t.Errorf("%+v = %d, want %d", request, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("nvidia.com/gpumem", "4Gi", uint8(0), int64(2), uint8(3), int64(30))
	f.Add("gpu-fraction", "0.5\x1b", uint8(9), int64(4), uint8(10), int64(160<<30))
	p := DefaultParser()
	names := p.Resources()
	f.Fuzz(func(t *testing.T, key, value string, name1 uint8, n1 int64, name2 uint8, n2 int64) {
		pod := podWith("", container("main", ""))
		pod.Annotations[key] = value
		limits := pod.Spec.Containers[0].Resources.Limits
		limits[names[int(name1)%len(names)]] = *resource.NewQuantity(n1, resource.DecimalSI)
		limits[names[int(name2)%len(names)]] = *resource.NewQuantity(n2, resource.DecimalSI)
		r, err := p.Parse(pod)
		if err != nil && (len(err.Error()) > 1024 || slices.ContainsFunc([]rune(err.Error()), unicode.IsControl)) {
			t.Fatalf("the error is not a short line of text: %q", err)
		}
		for _, c := range r.Containers {
			s := c.On(&GPU{UUID: "GPU-a", Physical: 1000, Memory: 1000, Slots: 10})
			if err := checkSlices([]Slice{s}); err != nil || c.GPUs < 1 || c.GPUs > MaxGPUs {
				t.Fatalf("accepted %+v: %v", c.Request, err)
			}
		}
	})
}
