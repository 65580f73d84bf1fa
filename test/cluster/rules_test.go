//go:build cluster

package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/gpuslice/gpuslice/api"
	. "github.com/gpuslice/gpuslice/internal/fixture"
	"github.com/gpuslice/gpuslice/scheduler"
)

// explainAgrees checks the command against the condition that the scheduler wrote.
func (w *world) explainAgrees(name string) scheduler.Explanation {
	w.Helper()
	var e scheduler.Explanation
	w.Must(json.Unmarshal([]byte(w.cli("explain", name, "-o", "json")), &e))
	condition := Scheduled(w.Get(name))
	w.Must(Equal("explanation", e.Reason+": "+e.Message, condition.Reason+": "+condition.Message))
	return e
}

func TestPodsThatCannotRunSayWhyOnceAndExplainAgrees(t *testing.T) {
	w := setup(t)
	small := Node("small", 1, 24576, func(g *api.GPU) { g.Memory *= 3 })
	small.Status.Allocatable["memory"] = Resources("memory=1Gi")["memory"]
	w.addNodes(small)
	w.scheduler()
	w.Create("holder", "gpumem=20Gi gpucores=90")
	w.Must(Contains(w.cli("explain", "holder"), "20Gi and 90 cores on 1 GPU"))
	uuid := w.gpuOf("holder")
	w.Must(Contains(w.cli("explain", "holder"), "bound to small", "20Gi, 90 cores on "+uuid))
	for i, c := range []struct {
		annotations string
		option      Option
		want        string
	}{
		{"gpumem=banana", nil, `InvalidRequest: container main: nvidia.com/gpumem="banana" is not an amount`},
		{"gpumem=-1", nil, "InvalidRequest"}, {"gpumem=0", nil, "InvalidRequest"}, {"gpucores=150", nil, "from 0 to 100"},
		{"gpumem=58Gi", nil, "too small (the largest has 24Gi)"},
		{"gpumem=1Gi gpucores=20", nil, "short of cores"},
		{"gpumem=1Gi", Limits("memory=2Gi"), "too little RAM"},
		{"gpumem=1Gi gpuslice.io/models=A10", nil, "not selected"},
		{"gpumem=1Gi scheduling.k8s.io/group-name=g", nil, "Unsupported: gang scheduling"},
		{"gpumem=1Gi", func(p *corev1.Pod) {
			p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "c", ResourceClaimName: new("c")}}
		}, "(DRA) is not supported"},
	} {
		name := fmt.Sprint("p", i)
		w.Create(name, c.annotations, slices.DeleteFunc([]Option{c.option}, func(o Option) bool { return o == nil })...)
		w.Waits(name, c.want)
		w.explainAgrees(name)
	}
	w.Must(Equal("remedies", strings.Join(w.explainAgrees("p5").Remedies, "; "), "10 cores would fit now on small; fits when "+w.Namespace+"/holder ends, on small"))

	version := w.Get("p4").ResourceVersion
	for range 5 {
		w.Create("passing", "gpumem=1Gi")
		w.Bound("passing")
		w.Remove("passing")
	}
	w.settle()
	w.Must(Equal("version", w.Get("p4").ResourceVersion, version))

	// A corrected annotation, a new node and a lifted gate each bring a new decision.
	w.Must(w.Patch("p0", Annotation("nvidia.com/gpumem", "1Gi")))
	w.Bound("p0")
	w.Create("gated", "gpumem=1Gi", func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "g"}} })
	w.addNodes(Node("large", 1, 81920))
	w.Must(Equal("node", w.Bound("p6").Node, "large"))
	w.Waits("gated", "SchedulingGated")
	w.Must(w.Patch("gated", `{"spec":{"schedulingGates":null}}`))
	w.Bound("gated")

	w.PatchNode("large", Annotation(api.CordonAnnotation, "GPU-large-0"))
	w.settle()
	w.Create("cordoned", "gpumem=1Gi nvidia.com/use-gpuuuid=GPU-large-0")
	w.Waits("cordoned", "1 GPU cordoned")
}

func TestQuotaCountsSlicesHoweverThePodAsked(t *testing.T) {
	w := setup(t)
	w.addNodes(Node("a", 2, 10000))
	quotas := w.Client.CoreV1().ResourceQuotas(w.Namespace)
	create(w, quotas.Create, &corev1.ResourceQuota{ObjectMeta: named("memory"), Spec: corev1.ResourceQuotaSpec{Hard: Resources("limits.nvidia.com/gpumem=3000")}})
	w.scheduler()
	w.Create("pair", "", Limits("gpu=2 gpumem=2048"))
	w.Waits("pair", "QuotaExceeded", "allows 3000Mi", "at least 4Gi")
	w.Create("half", "gpu-fraction=0.5")
	w.Waits("half", "QuotaExceeded")
	w.Create("first", "gpumem=2000")
	w.Bound("first")
	w.Must(w.Patch("first", Annotation("nvidia.com/gpumem", "4000")))
	w.Told("first", "ResizeRefused", "ResourceQuota memory")
	w.Create("second", "", Limits("volcano.sh/vgpu-memory=2000"))
	w.Waits("second", "2000Mi in use")
	w.Remove("first")
	w.Bound("second")

	create(w, quotas.Create, &corev1.ResourceQuota{ObjectMeta: named("none"), Spec: corev1.ResourceQuotaSpec{Hard: Resources("requests.nvidia.com/gpu=0")}})
	w.settle()
	w.Create("annotated", "gpumem=1")
	w.Waits("annotated", "QuotaExceeded", "allows 0 GPUs")
	w.Must(quotas.Delete(context.Background(), "none", metav1.DeleteOptions{}))
	w.Bound("annotated")
}

func class(name string) Option { return func(p *corev1.Pod) { p.Spec.PriorityClassName = name } }

// leaving returns the pods that are being deleted. With no kubelet they stay until removed.
func (w *world) leaving() (names []string) {
	for _, pod := range w.Pods() {
		if pod.DeletionTimestamp != nil {
			names = append(names, pod.Name)
		}
	}
	return names
}

func TestPreemptionTakesTheFewestVictimsAndKeepsTheirRoom(t *testing.T) {
	w := setup(t)
	w.addNodes(Node("a", 3, 10000))
	classes := w.Client.SchedulingV1().PriorityClasses()
	create(w, classes.Create, &schedulingv1.PriorityClass{ObjectMeta: named("high"), Value: 100})
	create(w, classes.Create, &schedulingv1.PriorityClass{ObjectMeta: named("polite"), Value: 100, PreemptionPolicy: new(corev1.PreemptNever)})
	first := w.scheduler()
	for gpu, sizes := range [][]int{{2000, 2000, 2000, 2000, 2000}, {1000, 1000, 4000, 4000}, {10000}} {
		for i, size := range sizes {
			name := fmt.Sprintf("low-%d-%d", gpu, i)
			w.Create(name, fmt.Sprintf("gpumem=%d nvidia.com/use-gpuuuid=GPU-a-%d", size, gpu), Labels(fmt.Sprint("on=", gpu)))
			w.Bound(name)
		}
	}
	// The one pod on the third GPU would be the cheapest victim, but for its budget.
	create(w, w.Client.PolicyV1().PodDisruptionBudgets(w.Namespace).Create, &policyv1.PodDisruptionBudget{ObjectMeta: named("keep"), Spec: policyv1.PodDisruptionBudgetSpec{
		MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: Pairs("on=2")},
	}})
	w.Eventually(func() (err error) { _, err = w.TryCreate(Pod("polite", "gpumem=9000", class("polite"))); return err })
	w.Waits("polite", "too full")
	w.Must(Equal("victims", len(w.leaving()), 0))

	w.Create("high", "gpumem=8000", class("high"))
	w.Waits("high", "waiting for 2 pods")
	w.Eventually(func() error { return Equal("victims", fmt.Sprint(w.leaving()), "[low-1-2 low-1-3]") })
	w.Must(Equal("nominated", w.Get("high").Status.NominatedNodeName, "a"))
	w.Told("low-1-2", "Preempted")

	w.Create("opportunist", "gpumem=4000")
	w.Remove("low-1-2")
	w.settle()
	w.Must(first.Process.Signal(syscall.SIGTERM))
	w.scheduler()
	<-first.ended
	w.settle()
	w.Waits("opportunist", "Unschedulable")
	w.Must(Equal("victims", fmt.Sprint(w.leaving()), "[low-1-3]"))
	w.Remove("low-1-3")
	w.Must(Equal("GPU", w.gpuOf("high"), "GPU-a-1"))
}

func claim(name, class, size string, mode corev1.PersistentVolumeAccessMode) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: named(name), Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{mode}, Resources: corev1.VolumeResourceRequirements{Requests: Resources("storage=" + size)},
	}}
}

func nodesWith(key, value string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}},
	}}}
}

func volume(name, class, size string, mode corev1.PersistentVolumeAccessMode, on *corev1.NodeSelector) *corev1.PersistentVolume {
	pv := &corev1.PersistentVolume{ObjectMeta: named(name), Spec: corev1.PersistentVolumeSpec{
		StorageClassName: class, AccessModes: []corev1.PersistentVolumeAccessMode{mode}, Capacity: Resources("storage=" + size),
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "disk.test", VolumeHandle: name}},
	}}
	if on != nil {
		pv.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: on}
	}
	return pv
}

func mounts(claim string) Option {
	return func(p *corev1.Pod) {
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: claim, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}})
	}
}

func ephemeral(spec corev1.PersistentVolumeClaimSpec) Option {
	return func(p *corev1.Pod) {
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: "scratch", VolumeSource: corev1.VolumeSource{
			Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: spec}},
		}})
	}
}

func waitingClass(name, provisioner string) *storagev1.StorageClass {
	return &storagev1.StorageClass{ObjectMeta: named(name), Provisioner: provisioner, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)}
}

func TestClaimsThatWaitForAConsumerAreBoundBeforeThePod(t *testing.T) {
	w := setup(t)
	w.addNodes(Node("a", 1, 10000), Node("b", 1, 10000), Node("c", 1, 10000))
	w.run(w.plane.ControllerManager("persistentvolume-binder-controller,ephemeral-volume-controller")...)
	w.scheduler()
	claims, volumes, once := w.Client.CoreV1().PersistentVolumeClaims(w.Namespace), w.Client.CoreV1().PersistentVolumes(), corev1.ReadWriteOnce
	create(w, w.Client.StorageV1().StorageClasses().Create, waitingClass("local", "kubernetes.io/no-provisioner"))
	create(w, w.Client.StorageV1().StorageClasses().Create, waitingClass("dynamic", "disk.test"))
	w.Create("static", tenth, mounts("data"))
	w.Waits("static", `"data" does not exist`)
	create(w, claims.Create, claim("data", "local", "1Gi", once))
	w.Create("scratch", tenth, ephemeral(claim("", "local", "1Gi", once).Spec))
	w.Waits("static", "no volume for the claim data")
	for _, node := range []string{"b", "c"} {
		create(w, volumes.Create, volume("on-"+node, "local", "1Gi", once, nodesWith(corev1.LabelHostname, node)))
	}
	w.Must(Equal("nodes", fmt.Sprint(slices.Sorted(slices.Values([]string{w.Bound("static").Node, w.Bound("scratch").Node}))), "[b c]"))

	made := create(w, claims.Create, claim("made", "dynamic", "1Gi", once))
	w.Create("dynamic", tenth, mounts("made"))
	var selected string
	w.Eventually(func() error {
		current, err := claims.Get(context.Background(), "made", metav1.GetOptions{})
		w.Must(err)
		selected = current.Annotations["volume.kubernetes.io/selected-node"]
		return Equal("selected", selected != "", true)
	})
	w.Must(Equal("node before the volume exists", w.Get("dynamic").Spec.NodeName, ""))
	provisioned := volume("provisioned", "dynamic", "1Gi", once, nodesWith(corev1.LabelHostname, selected))
	provisioned.Spec.ClaimRef = &corev1.ObjectReference{Namespace: w.Namespace, Name: "made", UID: made.UID}
	create(w, volumes.Create, provisioned)
	w.Must(Equal("node", w.Bound("dynamic").Node, selected))
}
