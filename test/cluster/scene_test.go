//go:build cluster

package cluster

import (
	"context"
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	. "github.com/gpuslice/gpuslice/internal/fixture"
)

// scene is one random small cluster. Its pods ask for no GPU, which kube-scheduler can't judge.
type scene struct {
	*world
	*rand.Rand
	nodes []string
}

const zone = corev1.LabelTopologyZone

func pick[T any](s *scene, choices ...T) T { return choices[s.IntN(len(choices))] }

func (s *scene) chance(oneIn int) bool { return s.IntN(oneIn) == 0 }

func (s *scene) build() {
	for i := range 4 {
		node := Node(fmt.Sprint("n", i), 0, 0)
		node.Status.Allocatable = Resources(fmt.Sprintf("cpu=%d memory=%dGi ephemeral-storage=4Gi pods=%d corp.test/nic=%d", 2+s.IntN(4), 2+s.IntN(4), pick(s, 2, 9, 9, 9, 9, 9), s.IntN(3)))
		node.Status.Capacity, node.Spec.Unschedulable = node.Status.Allocatable, s.chance(12)
		if !s.chance(8) {
			node.Labels[zone] = pick(s, "x", "y")
		}
		if s.chance(7) {
			node.Spec.Taints = []corev1.Taint{{Key: "t", Value: pick(s, "1", "2"), Effect: pick(s, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule)}}
		}
		if s.chance(2) {
			node.Status.DeclaredFeatures = []string{"RestartAllContainersOnContainerExits"}
		}
		s.addNodes(node)
		s.nodes = append(s.nodes, node.Name)
		create(s.world, s.Client.StorageV1().CSINodes().Create, &storagev1.CSINode{ObjectMeta: named(node.Name), Spec: storagev1.CSINodeSpec{
			Drivers: []storagev1.CSINodeDriver{{Name: "disk.test", NodeID: node.Name, Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(pick(s, 1, 2, 9)))}}},
		}})
	}
	s.buildStorage()
	for i := range 6 {
		pod := Pod(fmt.Sprint("resident", i), "", Labels("app="+pick(s, "a", "b")), Limits("cpu=500m memory=512Mi"))
		pod.Spec.NodeName = pick(s, s.nodes...)
		for _, rule := range []string{"ports", "anti-affinity"} {
			if s.chance(6) {
				s.rules()[rule](pod)
			}
		}
		if s.chance(2) {
			mounts(pick(s, "sole", "sole2", "zoned", "pinned"))(pod)
		}
		_, err := s.TryCreate(pod)
		s.Must(err)
	}
}

func (s *scene) buildStorage() {
	classes, once := s.Client.StorageV1().StorageClasses(), corev1.ReadWriteOnce
	dynamic := waitingClass("dynamic", "disk.test")
	dynamic.AllowedTopologies = []corev1.TopologySelectorTerm{{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: zone, Values: []string{pick(s, "x", "y")}}}}}
	create(s.world, classes.Create, dynamic)
	create(s.world, classes.Create, waitingClass("local", "kubernetes.io/no-provisioner"))
	addVolume := func(pv *corev1.PersistentVolume) {
		create(s.world, s.Client.CoreV1().PersistentVolumes().Create, pv)
		_, err := s.Client.CoreV1().PersistentVolumes().Patch(context.Background(), pv.Name, types.MergePatchType, []byte(`{"status":{"phase":"Available"}}`), metav1.PatchOptions{}, "status")
		s.Must(err)
	}
	zoned := volume("zoned", "", "1Gi", once, nil)
	zoned.Labels = map[string]string{pick(s, zone, corev1.LabelFailureDomainBetaZone): pick(s, "x", "y", "x__z")}
	for _, pv := range []*corev1.PersistentVolume{
		zoned, volume("pinned", "", "1Gi", once, nodesWith(zone, pick(s, "x", "y"))),
		volume("sole", "", "1Gi", corev1.ReadWriteOncePod, nil), volume("sole2", "", "1Gi", corev1.ReadWriteOncePod, nil),
	} {
		addVolume(pv)
		bound := claim(pv.Name, "", "1Gi", pv.Spec.AccessModes[0])
		bound.Spec.VolumeName, bound.Annotations = pv.Name, Pairs("pv.kubernetes.io/bind-completed=yes")
		create(s.world, s.Client.CoreV1().PersistentVolumeClaims(s.Namespace).Create, bound)
	}
	for i := range 3 {
		addVolume(volume(fmt.Sprint("free", i), "local", pick(s, "1Gi", "5Gi"), once, nodesWith(corev1.LabelHostname, pick(s, s.nodes...))))
	}
	for _, c := range []*corev1.PersistentVolumeClaim{claim("static", "local", pick(s, "1Gi", "3Gi"), once), claim("dynamic", "dynamic", "1Gi", once)} {
		create(s.world, s.Client.CoreV1().PersistentVolumeClaims(s.Namespace).Create, c)
	}
}

func (s *scene) term() []corev1.PodAffinityTerm {
	term := corev1.PodAffinityTerm{TopologyKey: pick(s, zone, corev1.LabelHostname), LabelSelector: &metav1.LabelSelector{MatchLabels: Pairs("app=" + pick(s, "a", "b", "c"))}}
	if s.chance(6) {
		term.Namespaces = []string{"default"}
	} else if s.chance(6) {
		term.NamespaceSelector = &metav1.LabelSelector{}
	}
	return []corev1.PodAffinityTerm{term}
}

// rules has a way to put each hard rule on a pod.
func (s *scene) rules() map[string]Option {
	affinity := func(p *corev1.Pod) *corev1.Affinity {
		if p.Spec.Affinity == nil {
			p.Spec.Affinity = &corev1.Affinity{}
		}
		return p.Spec.Affinity
	}
	return map[string]Option{
		"resources": func(p *corev1.Pod) {
			Limits(pick(s, "cpu=2", "cpu=4", "memory=3Gi", "ephemeral-storage=5Gi", "ephemeral-storage=1Gi"))(p)
			Init("init", pick(s, "cpu=1", "memory=2Gi"), s.chance(2))(p)
		},
		"extended resources": func(p *corev1.Pod) {
			p.Spec.Containers = append(p.Spec.Containers, Container("nic", "corp.test/nic=1"))
		},
		"overhead": func(p *corev1.Pod) { p.Spec.RuntimeClassName = new("heavy") },
		"pod-level resources": func(p *corev1.Pod) {
			if len(p.Spec.InitContainers) == 0 {
				p.Spec.Resources = &corev1.ResourceRequirements{Requests: Resources("cpu=3")}
			}
		},
		"tolerations": func(p *corev1.Pod) {
			p.Spec.Tolerations = []corev1.Toleration{pick(s, corev1.Toleration{Key: "t", Value: "1"}, corev1.Toleration{Operator: corev1.TolerationOpExists})}
		},
		"node selector": func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{zone: pick(s, "x", "y")} },
		"node affinity": func(p *corev1.Pod) {
			selector := nodesWith(zone, "x")
			selector.NodeSelectorTerms[0].MatchExpressions[0].Operator = pick(s, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn)
			affinity(p).NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: selector}
		},
		"ports": func(p *corev1.Pod) {
			p.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80, HostIP: pick(s, "", "", "127.0.0.1", "127.0.0.2"), Protocol: pick(s, corev1.ProtocolTCP, corev1.ProtocolTCP, corev1.ProtocolUDP)}}
		},
		"affinity": func(p *corev1.Pod) {
			affinity(p).PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: pick(s, s.term(), s.term(), append(s.term(), s.term()...))}
		},
		"anti-affinity": func(p *corev1.Pod) {
			affinity(p).PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: s.term()}
		},
		"spread": func(p *corev1.Pod) {
			honor, ignore := corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore
			p.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
				MaxSkew: pick[int32](s, 1, 1, 2), TopologyKey: pick(s, zone, corev1.LabelHostname), WhenUnsatisfiable: corev1.DoNotSchedule,
				LabelSelector: &metav1.LabelSelector{MatchLabels: Pairs("app=" + pick(s, "a", "b"))}, MinDomains: pick(s, nil, nil, new(int32(3))),
				NodeAffinityPolicy: pick(s, nil, &ignore, &ignore), NodeTaintsPolicy: pick(s, nil, &honor),
			}}
		},
		"declared features": func(p *corev1.Pod) {
			if s.plane.Tools.Built {
				p.Spec.Containers[0].RestartPolicy = new(corev1.ContainerRestartPolicyNever)
				p.Spec.Containers[0].RestartPolicyRules = []corev1.ContainerRestartRule{{
					Action:    corev1.ContainerRestartRuleActionRestartAllContainers,
					ExitCodes: &corev1.ContainerRestartRuleOnExitCodes{Operator: corev1.ContainerRestartRuleOnExitCodesOpIn, Values: []int32{1}},
				}}
			}
		},
		"volume affinity":     mounts("pinned"),
		"volume zone":         mounts("zoned"),
		"static volume":       mounts("static"),
		"dynamic volume":      mounts("dynamic"),
		"ReadWriteOncePod":    mounts(pick(s, "sole", "sole2")),
		"an ephemeral volume": ephemeral(claim("", "local", "1Gi", corev1.ReadWriteOnce).Spec),
	}
}
