//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/gpuslice/gpuslice/internal/fixture"
)

func TestChaosRunsNothingWithoutItsGrantAndDisturbsNothing(t *testing.T) {
	w := setup(t, twoGPUs())
	rng := rand.New(rand.NewPCG(5, 5))
	witness, marks := w.witness()
	steady := []*corev1.Pod{w.start("steady-a", "gpumem=20Gi", witness), w.start("steady-b", "gpu=2 gpumem=1Gi gpucores=10", witness)}
	var churning []string
	made := 0
	churn := func() {
		for range 2 {
			if i := rng.IntN(8); i < len(churning) {
				w.Must(w.Client.CoreV1().Pods(w.Namespace).Delete(context.Background(), churning[i], *metav1.NewDeleteOptions(1)))
				churning = append(churning[:i], churning[i+1:]...)
			}
			made++
			churning = append(churning, w.Create(fmt.Sprint("churn-", made), fmt.Sprintf("gpumem=%dGi", 1+rng.IntN(8)), witness).Name)
		}
	}
	for range 2 {
		for _, victim := range []string{"nri-plugin", "containerd", "kubelet", "apiserver"} {
			w.Must(w.lab.Start("nri-plugin"))
			churn()
			if victim == "nri-plugin" {
				w.Eventually(func() error {
					return w.signalPlugin(w.pluginPod().Status.ContainerStatuses[0].ContainerID, syscall.SIGKILL)
				})
			} else {
				w.Must(w.lab.Kill(victim))
			}
			if victim != "apiserver" {
				churn()
			}
			w.Must(w.lab.Start(victim))
		}
	}

	for _, name := range churning {
		w.running(name)
	}
	w.Eventually(func() error { return Equal("pods", len(w.Pods()), len(churning)+len(steady)) })
	used, err := Recount(w.Pods())
	w.Must(err)
	for _, g := range w.gpus {
		w.awaitMetric(float64(used[g.UUID].Memory.Bytes()), "gpuslice_node_gpu_memory_granted_bytes", g.UUID)
		w.awaitMetric(float64(used[g.UUID].Memory.Bytes()), "gpuslice_gpu_memory_granted_bytes", g.UUID)
	}
	for _, pod := range steady {
		w.undisturbed(pod)
	}
	w.Must(Equal("ran without a grant", fmt.Sprint(marks()), "[]"))
}
