//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	. "github.com/gpuslice/gpuslice/internal/fixture"
	"github.com/gpuslice/gpuslice/test/internal/lab"
	"github.com/gpuslice/gpuslice/test/internal/sim"
)

func (w *world) allocates(pod, command string, want string) {
	w.Helper()
	w.Must(Contains(w.in(pod, command+" 2>&1; echo exit $?"), want))
}

func TestTheLimitHoldsWhateverTheEnvironmentSays(t *testing.T) {
	w := setup(t, twoGPUs())
	w.Create("p", "gpumem=4Gi", func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Env = []corev1.EnvVar{
			{Name: "CUDA_DEVICE_MEMORY_LIMIT_0", Value: "70g"}, {Name: "CUDA_DEVICE_MEMORY_LIMIT", Value: "70g"}, {Name: "CUDA_DISABLE_CONTROL", Value: "true"},
		}
	})
	w.mustSee("p", "MEMORY_LIMIT= MEMORY_LIMIT_0=4096m CUDA_DISABLE_CONTROL=true nvidia1 4096")
	w.allocates("p", "probe alloc 3000", "exit 0")
	w.allocates("p", "probe alloc 3000 3000", "uses 3000 of its 4096 MiB")
	for _, prefix := range []string{"", "env -i ", "CUDA_DEVICE_MEMORY_LIMIT_0=70g "} {
		w.allocates("p", prefix+"/bin/probe alloc 6144", "exit 2")
		w.allocates("p", prefix+"/bin/probe info", "total_mib=4096")
	}
	w.in("p", "! touch /usr/local/vgpu/limits/limits")
}

func TestTwoHalvesOfAGPUCanBothBeFilled(t *testing.T) {
	gpus := sim.Uniform(1, 15360)
	gpus[0].Reserved = 448
	w := setup(t, gpus)
	for _, name := range []string{"a", "b"} {
		w.Create(name, "gpumem-percentage=50", Command("probe", "hold", "7456"))
	}
	w.awaitMetric(2*7456*mib, "gpuslice_container_memory_used_bytes")
}

func TestMemoryThatOnlyTheDriverSeesIsCharged(t *testing.T) {
	gpus := twoGPUs()
	gpus[0].Context = 500
	w := setup(t, gpus)
	w.start("p", "gpumem=4Gi", Command("probe", "hold", "1000"))
	w.Eventually(func() error { return Contains(w.in("p", "cat /usr/local/vgpu/limits/limits"), " 4096 0 500\n") })
	w.allocates("p", "probe alloc 3000", "exit 2")
}

func TestAnImagesOwnPreloadsAreKept(t *testing.T) {
	w := setup(t, twoGPUs())
	root := filepath.Join(t.TempDir(), "root")
	w.sh("cp", "-a", w.lab.ProbeRoot(), root)
	w.Must(os.WriteFile(filepath.Join(root, "etc/ld.so.preload"), []byte("libm.so.6\n"), 0o644))
	w.Must(w.lab.LoadImage("lab.local/preloading:1", root, lab.ImageConfig{Env: []string{"PATH=/bin"}}))
	w.start("p", "gpumem=1Gi", func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = "lab.local/preloading:1" })
	w.Must(Equal("preloads", w.in("p", "cat /etc/ld.so.preload"), "/usr/local/vgpu/libvgpu.so\nlibm.so.6\n"))
}

func TestASliceStartsInOldGlibcAndMuslImages(t *testing.T) {
	w := setup(t, twoGPUs())
	t.Run("glibc 2.17", func(t *testing.T) {
		if w.lab.Tools.Built {
			t.Skip("it comes from conda-forge")
		}
		w, root, sysroot := &world{Cluster{TB: t, Client: w.Client, Namespace: w.Namespace}, w.lab, w.gpus}, t.TempDir(), w.lab.Tools.OldGlibc()
		w.sh("sh", "-ec", `mkdir $0/lib64 $0/etc $0/tmp; cp -a $1/lib64/ld-* $1/lib64/libc[.-]* $1/lib64/libdl[.-]* $1/lib64/libpthread[.-]* $0/lib64
printf '#include <stdio.h>\nint main(void) { FILE *f = fopen("/proc/self/maps", "r"); for (int c; (c = fgetc(f)) != EOF;) putchar(c); return 0; }' |
  gcc --sysroot=$1 -B$1/usr/lib64 -L$1/usr/lib64 -L$1/lib64 -x c -o $0/maps -`, root, sysroot)
		w.Must(Contains(w.runImage("glibc", root, "/maps"), "libc-2.17.so", "/usr/local/vgpu/libvgpu.so"))
	})
	t.Run("musl", func(t *testing.T) {
		loaders, _ := filepath.Glob("/lib/ld-musl-*.so.1")
		if _, err := w.lab.Run("musl-gcc", "--version"); err != nil || len(loaders) == 0 {
			t.Skip("it needs musl-gcc, from musl-tools")
		}
		w, root := &world{Cluster{TB: t, Client: w.Client, Namespace: w.Namespace}, w.lab, w.gpus}, t.TempDir()
		w.sh("sh", "-ec", `mkdir $0/lib $0/etc $0/tmp; cp -L $1 $0/lib
printf '#include <stdio.h>\nint main(void) { return puts("started") < 0; }' | musl-gcc -x c -o $0/hello -`, root, loaders[0])
		w.Must(Equal("output", w.runImage("musl", root, "/hello"), "started\n"))
	})
}

// runImage runs a program to its end in a slice, and returns its output.
func (w *world) runImage(name, root, program string) string {
	w.Must(w.lab.LoadImage("lab.local/"+name+":1", root, lab.ImageConfig{}))
	w.Create(name, "gpumem=1Gi", neverRestart, Command(program), func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = "lab.local/" + name + ":1" })
	w.Await(name, func(pod *corev1.Pod) error { return Equal("phase", pod.Status.Phase, corev1.PodSucceeded) })
	return w.sh("kubectl", "logs", "-n", w.Namespace, name)
}

func TestAnotherLimiterGetsHAMisContractAndAMissingOneRefusesSlices(t *testing.T) {
	w := setup(t, twoGPUs())
	before := w.start("before", "gpumem=1Gi")
	library := filepath.Join(lab.DriverRoot, "other-limiter.so")
	defer os.Remove(library)
	w.install("plugin.limiter=" + library)
	w.Create("refused", "gpumem=1Gi")
	w.held("refused", "the limiter is missing")
	w.start("whole", "", Limits("gpu=1"))

	// Any library will do to show what is mounted.
	w.sh("sh", "-c", "echo 'int other;' | gcc -shared -x c -o "+library+" -")
	w.Eventually(func() error { _, err := os.Stat("/var/lib/gpuslice/lib/libvgpu.so"); return err })
	w.Remove("refused")
	w.Create("hami", "gpumem=1Gi gpucores=20")
	w.mustSee("hami", "MEMORY_LIMIT_0=1024m SM_LIMIT=20 nvidia1 81920")
	w.Must(Equal("files", w.in("hami", "touch /usr/local/vgpu/a /tmp/vgpulock/b /tmp/cudevshr.cache; ls /usr/local/vgpu; cat /etc/ld.so.preload"), "a\nlibvgpu.so\n/usr/local/vgpu/libvgpu.so\n"))
	w.Must(w.Patch("hami", Annotation("nvidia.com/gpumem", "2Gi")))
	w.Told("hami", "ResizeRefused", "built-in limiter")

	w.undisturbed(before)
	w.allocates("before", "probe alloc 2000", "exit 2")
}
