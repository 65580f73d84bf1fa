//go:build cluster

package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuslice/gpuslice/api"
	. "github.com/gpuslice/gpuslice/internal/fixture"
	"github.com/gpuslice/gpuslice/scheduler"
)

const casesPerScene = 40

// TestTheFilterAgreesWithKubeScheduler runs GPUSLICE_ORACLE_CASES cases, or a quick 400.
//
// kube-scheduler tells what it would do only by doing it. So a proxy answers its writes with
// errors, and each case is a pod for one node that is deleted before the next.
func TestTheFilterAgreesWithKubeScheduler(t *testing.T) {
	cases, err := strconv.Atoi(cmp.Or(os.Getenv("GPUSLICE_ORACLE_CASES"), "400"))
	w := setup(t)
	w.Must(err)
	create(w, w.Client.NodeV1().RuntimeClasses().Create, &nodev1.RuntimeClass{ObjectMeta: named("heavy"), Handler: "runc", Overhead: &nodev1.Overhead{PodFixed: Resources("cpu=3")}})
	p := w.proxy()
	p.intercept.Store(new(func(out http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodGet || strings.HasSuffix(r.URL.Path, "/status") {
			return false
		}
		out.WriteHeader(http.StatusForbidden)
		return true
	}))
	outcomes := map[string]int{}
	for seed := range uint64(cases / casesPerScene) {
		s := &scene{world: w, Rand: rand.New(rand.NewPCG(seed, 9))}
		s.build()
		// A new one for each scene has seen all of it before it decides.
		oracle := w.run(append(w.plane.KubeScheduler(), "--kubeconfig="+p.kubeconfig)...)
		for i := range casesPerScene {
			s.compare(fmt.Sprintf("case-%d-%d", seed, i), outcomes)
		}
		oracle.stop(syscall.SIGKILL)
		s.clear()
	}
	t.Log(outcomes)
	for _, want := range wantedOutcomes(w) {
		if cases >= 2000 && outcomes[want] == 0 {
			t.Errorf("no case had the outcome %q", want)
		}
	}
	if outcomes["fits"] < cases/10 || outcomes["fits"] > cases*9/10 {
		t.Errorf("%d of %d cases fit, which tests little", outcomes["fits"], cases)
	}
}

func wantedOutcomes(w *world) []string {
	wanted := []string{
		"a cordon", "untolerated taint t", "no match for the node selector or affinity", "too many pods", "too little CPU", "too little RAM",
		"too little ephemeral storage", "too little corp.test/nic", "host port 80/TCP in use", "no match for the pod affinity",
		"a conflict with the pod anti-affinity", "a conflict with another pod's anti-affinity", "too much skew for the topology spread",
		"no label for the topology spread", "no match for a volume's node affinity", "no match for a volume's zone", "no volume for the claim static",
		"no volume for the claim dynamic", "a ReadWriteOncePod claim that another pod uses", "too many volumes of disk.test",
	}
	for rule := range (&scene{world: w, Rand: rand.New(rand.NewPCG(0, 0))}).rules() {
		wanted = append(wanted, rule+" fits", rule+" fails")
	}
	if w.plane.Tools.Built {
		wanted = append(wanted, "a kubelet without RestartAllContainersOnContainerExits")
	}
	return wanted
}

func (s *scene) compare(name string, outcomes map[string]int) {
	node, rules := pick(s, s.nodes...), s.rules()
	pod := Pod(name, "", Labels("app="+pick(s, "a", "b", "c")))
	pod.Spec.SchedulerName = corev1.DefaultSchedulerName
	names := slices.Sorted(maps.Keys(rules))
	s.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	names = names[:pick(s, 1, 1, 2, 3)]
	slices.Sort(names)
	for _, rule := range slices.Backward(names) {
		rules[rule](pod)
	}
	confine(pod, node)
	// The gate holds it until its claim, which needs its UID, is there.
	pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "claim"}}
	pod, err := s.TryCreate(pod)
	s.Must(err)
	defer s.Remove(name)
	hasClaim := slices.Contains(names, "an ephemeral volume") && !s.chance(4)
	if hasClaim {
		owned := claim(name+"-scratch", "local", "1Gi", corev1.ReadWriteOnce)
		owned.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: name, UID: pod.UID, Controller: new(true)}}
		create(s.world, s.Client.CoreV1().PersistentVolumeClaims(s.Namespace).Create, owned)
	}

	s.Must(s.Patch(name, `{"spec":{"schedulingGates":null}}`))

	// Its Binding, or its write for a volume, is refused, and that shows as an error of its own.
	verdict := Scheduled(s.Await(name, func(p *corev1.Pod) error {
		c := Scheduled(p)
		return Equal("decided", c.Reason != corev1.PodReasonSchedulingGated && (!hasClaim || !strings.Contains(c.Message, "ephemeral volume controller")), true)
	}))
	theirs := verdict.Reason == corev1.PodReasonSchedulerError && strings.Contains(verdict.Message, "Bind plugin")
	e, err := scheduler.Explain(context.Background(), s.Client, scheduler.Settings{Parser: api.DefaultParser()}, "gpuslice", s.Namespace, name)
	s.Must(err)
	if ours := e.Reason == ""; ours != theirs {
		s.Errorf("%s on %s with %q:\nkube-scheduler: %s: %s\ngpuslice: %s", name, node, names, verdict.Reason, verdict.Message, e.Message)
	}
	if theirs {
		outcomes["fits"]++
	}
	for _, rule := range names {
		outcomes[rule+map[bool]string{true: " fits", false: " fails"}[theirs]]++
	}
	for _, group := range e.Nodes {
		if slices.Contains(group.Nodes, node) {
			outcomes[group.Reason]++
		}
	}
}

// confine leaves the pod one node, by adding to its node affinity.
func confine(pod *corev1.Pod, node string) {
	pod.Spec.Affinity = cmp.Or(pod.Spec.Affinity, &corev1.Affinity{})
	only := nodesWith(corev1.LabelHostname, node)
	if a := pod.Spec.Affinity.NodeAffinity; a != nil {
		term := &only.NodeSelectorTerms[0]
		term.MatchExpressions = append(term.MatchExpressions, a.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchExpressions...)
	}
	pod.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: only}
}

func (s *scene) clear() {
	ctx, now, all, core, storage := context.Background(), *metav1.NewDeleteOptions(0), metav1.ListOptions{}, s.Client.CoreV1(), s.Client.StorageV1()
	s.Must(errors.Join(
		core.Pods(s.Namespace).DeleteCollection(ctx, now, all), core.PersistentVolumeClaims(s.Namespace).DeleteCollection(ctx, now, all),
		core.PersistentVolumes().DeleteCollection(ctx, now, all), core.Nodes().DeleteCollection(ctx, now, all),
		storage.CSINodes().DeleteCollection(ctx, now, all), storage.StorageClasses().DeleteCollection(ctx, now, all),
	))
}
