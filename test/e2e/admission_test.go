//go:build e2e

package e2e

import (
	"context"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuslice/gpuslice/api"
	. "github.com/gpuslice/gpuslice/internal/fixture"
	"github.com/gpuslice/gpuslice/test/internal/lab"
)

func (w *world) dryRun(pod *corev1.Pod) (*corev1.Pod, error) {
	pod.Namespace = w.Namespace
	return w.Client.CoreV1().Pods(w.Namespace).Create(context.Background(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

// routedTo polls, since the API server takes a moment to load a changed policy.
func (w *world) routedTo(scheduler string, pod *corev1.Pod) (admitted *corev1.Pod) {
	w.Helper()
	w.Eventually(func() (err error) {
		if admitted, err = w.dryRun(pod); err != nil {
			return err
		}
		return Equal("scheduler", admitted.Spec.SchedulerName, scheduler)
	})
	return admitted
}

func onLab(pod *corev1.Pod) { pod.Spec.NodeName = lab.Node }

func TestMistakesAreRefusedAtApplyWithTheFix(t *testing.T) {
	w := setup(t, twoGPUs())
	for _, c := range [][3]string{
		{"gpumem=banana", "", `"banana" is not a positive amount of memory`}, {"gpumem=-1", "", "such as 4Gi"}, {"gpumem=0", "", "such as 4Gi"},
		{"gpumem=4g", "", "write 4Gi"}, {"gpucores=150", "", "from 0 to 100"}, {"", "gpucores=150", "from 0 to 100"}, {"", "gpumem=4G", "write 3815"},
		{"nvidia.com/gpu-mem=4Gi", "", "did you mean nvidia.com/gpumem?"}, {"", "gpu=1 gpucore=5", "did you mean nvidia.com/gpucores?"},
		{"gpuslice.io/node-polcy=spread", "gpu=1", "gpuslice.io/node-policy"}, {"gpuslice.io/gpu-policy=tight", "gpu=1", "binpack or spread"},
		{"gpu-fraction=1.5", "", "below 1"}, {"", "gpu=1 volcano.sh/vgpu-number=1", "two dialects"},
		{"volcano.sh/vgpu-memory=5", "", "move it to"}, {"gpumem=1 gpuslice.io/container=x", "", "names no container"},
	} {
		_, err := w.dryRun(Pod("p", c[0], Limits(c[1]), unnamed))
		w.Refused(err, c[2])
	}
	template := Pod("", "gpumem=banana", Labels("a=b"))
	_, err := w.Client.AppsV1().Deployments(w.Namespace).Create(context.Background(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "d"},
		Spec:       appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: corev1.PodTemplateSpec{ObjectMeta: template.ObjectMeta, Spec: template.Spec}},
	}, metav1.CreateOptions{})
	w.Refused(err, "banana")

	// What the policy can't see, the scheduler says.
	w.Create("conflict", "gpumem=1Gi", Limits("gpumem=2000"))
	w.Waits("conflict", "InvalidRequest", "differs from 2000Mi")
	w.Told("conflict", "FailedScheduling", "remove one")
	w.Must(Equal("type warnings", w.sh("kubectl", "get", "validatingadmissionpolicies", "-o", "jsonpath={..expressionWarnings}"), ""))
}

func TestAdmissionAndTheParserAgreeOnWhoAsks(t *testing.T) {
	w := setup(t, twoGPUs())
	annotations := []string{"", "gpumem=1.5GiB", "gpumem=8k", "gpumem=4GB", "gpucores=30%", "gpu=0", "gpu=2", "gpumem-percentage=5", "gpu-fraction=.5", "gpu-memory=100"}
	limits := []string{"", "cpu=1", "gpu=1", "gpu=0 gpumem=100", "gpumem=0", "gpucores=5", "gpu.shared=1", "volcano.sh/vgpu-number=0 volcano.sh/vgpu-memory=5",
		"volcano.sh/vgpu-memory=5", "koordinator.sh/gpu=50", "nvidia.com/priority=1", "nvidia.com/mig-1g.5gb=1"}
	for _, annotation := range annotations {
		for _, limit := range limits {
			pod := Pod("p", annotation, Limits(limit), unnamed)
			if request, err := api.DefaultParser().Parse(pod); err == nil {
				admitted, err := w.dryRun(pod)
				w.Must(err)
				w.Must(Equal(annotation+" with "+limit+" is routed", admitted.Spec.SchedulerName == "gpuslice", len(request.Containers) > 0))
			}
		}
	}
}

func TestANodeNameBecomesAffinity(t *testing.T) {
	w := setup(t, twoGPUs())
	pod := w.start("pinned", "gpumem=1Gi", unnamed, onLab)
	w.mustSee("pinned", "MEMORY_LIMIT_0=1024m nvidia1 1024")
	w.Must(Contains(pod.Spec.String(), "Key:metadata.name,Operator:In,Values:[lab]", "Toleration{Key:nvidia.com/gpu,"))

	in := func(key string) []corev1.NodeSelectorRequirement {
		return []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpNotIn, Values: []string{"x"}}}
	}
	pod = w.routedTo("gpuslice", Pod("terms", "gpumem=1Gi", onLab, func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: in("zone")}, {MatchFields: in("metadata.name")}},
		}}}
	}))
	affinity := pod.Spec.Affinity.String()
	w.Must(Equal(affinity, [2]int{strings.Count(affinity, "Values:[lab]"), strings.Count(affinity, "Values:[x]")}, [2]int{2, 2}))
}

func TestWithoutMutationAGPUPodIsRefusedWithTheLineToAdd(t *testing.T) {
	w := setup(t, twoGPUs(), "admission.mutate=false")
	w.Eventually(func() error {
		_, err := w.dryRun(Pod("p", "gpumem=1Gi", unnamed))
		return Equal("refused", err != nil && strings.Contains(err.Error(), `add "schedulerName: gpuslice"`), true)
	})
	_, err := w.dryRun(Pod("p", "gpumem=1Gi", onLab))
	w.Refused(err, "remove nodeName", "node affinity")
	_, err = w.dryRun(Pod("p", "gpumem=1Gi", func(pod *corev1.Pod) { pod.Spec.SchedulerName = "other" }))
	w.Refused(err, "schedulerNames")
	w.routedTo("default-scheduler", Pod("p", "", unnamed, onLab))
}

func TestAGrantOfAPodsOwnIsWorthNothing(t *testing.T) {
	w := setup(t, twoGPUs())
	original := w.start("original", "gpumem=1Gi")
	copied := func(pod *corev1.Pod) {
		pod.Annotations[api.GrantAnnotation] = original.Annotations[api.GrantAnnotation]
	}
	w.Create("forged", "", unnamed, onLab, copied)
	w.mustSee("forged", "")
	w.Create("exported", "gpumem=2Gi", copied)
	w.mustSee("exported", "MEMORY_LIMIT_0=2048m nvidia1 2048")
	w.Must(Equal("granted", w.status().Nodes[0].GPUs[0].Granted.Memory, 3072))
	w.grantsAreFrozen("original")
}

func (w *world) grantsAreFrozen(name string) {
	for _, key := range []string{api.GrantAnnotation, "required-plugins.noderesource.dev/container.main", "required-plugins.noderesource.dev/pod"} {
		w.Refused(w.Patch(name, Annotation(key, "[]")), "only the gpuslice scheduler")
		w.Refused(w.Patch(name, Annotation(key, "[]"), "status"), "only the gpuslice scheduler")
	}
	w.Refused(w.Patch(name, `{"metadata":{"annotations":null}}`), "only the gpuslice scheduler")
	w.Must(w.Patch(name, Annotation("note", "fine")))
	unbound := w.Create("unbound", "", func(pod *corev1.Pod) { pod.Spec.SchedulerName = "nobody" })
	w.Refused(w.Client.CoreV1().Pods(w.Namespace).Bind(context.Background(), binding("unbound", unbound.UID, grantOf(w.gpus[0].UUID, 1)), metav1.CreateOptions{}), "only the gpuslice scheduler")
}

func TestTeamsMigrateByNamespaceAndNodePool(t *testing.T) {
	w := setup(t, twoGPUs(), "namespaceSelector.matchLabels.gpus=gpuslice", "taint=true", "plugin.visibleDevicesNamespaces={default}")
	w.Eventually(func() error { return Contains(w.node().Spec.String(), api.TaintKey) })
	w.routedTo("default-scheduler", Pod("p", "", Limits("gpu=1"), unnamed))
	w.Create("theirs", "", Limits("gpu=1"), unnamed)
	w.Waits("theirs", "untolerated taint")
	w.Must(Contains(w.sh("kubectl", "run", "warned", "-n", w.Namespace, "--image=x", "--annotations=nvidia.com/gpumem=1", "--dry-run=server"), "will get no GPU"))
	w.start("by-name", "gpumem=1Gi")
	w.grantsAreFrozen("by-name")

	// A pod that gets here with no grant is refused, not run without its GPU.
	w.Create("stray", "gpumem=1Gi", unnamed, onLab)
	w.held("stray", "asks for a GPU but has no grant")
	w.Create("stray-limits", "", Limits("gpu=1"), unnamed, onLab)
	w.held("stray-limits", "asks for a GPU but has no grant")

	w.sh("kubectl", "label", "namespace", w.Namespace, "gpus=gpuslice")
	w.Must(Contains(w.routedTo("gpuslice", Pod("p", "", Limits("gpu=1"), unnamed)).Spec.String(), "Toleration{Key:"+api.TaintKey))

	admins := *w
	admins.Namespace = "default"
	defer admins.cleanUp()
	admins.start("exporter", "", unnamed, onLab)
	w.Must(Equal("variable", admins.in("exporter", "echo $NVIDIA_VISIBLE_DEVICES"), "all\n"))
}

func TestAPluginCanChangeOnlyItsOwnNode(t *testing.T) {
	w := setup(t, twoGPUs())
	w.start("here", "")
	ctx, dry := context.Background(), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}
	note := []byte(Annotation("note", "x"))
	for node, allowed := range map[string]bool{lab.Node: true, "other": false, "": false} {
		client := w.as("gpuslice-plugin", node)
		_, nodeErr := client.CoreV1().Nodes().Patch(ctx, lab.Node, types.MergePatchType, note, dry)
		_, statusErr := client.CoreV1().Nodes().Patch(ctx, lab.Node, types.MergePatchType, note, dry, "status")
		_, podErr := client.CoreV1().Pods(w.Namespace).Patch(ctx, "here", types.MergePatchType, note, dry, "status")
		w.Must(Equal("as node "+node, [3]bool{nodeErr == nil, statusErr == nil, podErr == nil}, [3]bool{allowed, allowed, allowed}))
		_, err := client.CoordinationV1().Leases(lab.Namespace).Create(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: api.LeasePrefix + "third"}}, metav1.CreateOptions{})
		w.Refused(err, "gpuslice-plugin")
	}
	client := w.as("gpuslice-plugin", lab.Node)
	_, err := client.CoreV1().Nodes().Patch(ctx, lab.Node, types.MergePatchType, []byte(`{"metadata":{"labels":{"a":"b"}}}`), dry)
	w.Refused(err, "labels")
	w.Refused(client.CoreV1().Pods(w.Namespace).Delete(ctx, "here", metav1.DeleteOptions{}), "cannot delete")
}
