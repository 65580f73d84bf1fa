package scheduler

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/internal/text"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
	"github.com/gpuslice/gpuslice/scheduler/internal/placement"
)

// Explanation says where a pod is, or why it waits.
type Explanation struct {
	Pod string `json:"pod"`
	// Request has each GPU container's, as parsed.
	Request map[string]string `json:"request"`
	// Node and Grant are set for a bound pod.
	Node  string                 `json:"node,omitempty"`
	Grant map[string][]api.Slice `json:"grant,omitempty"`
	// Reason and Message are those of the condition that the scheduler gives a pod with no place.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message"`
	// Nodes groups every node by why the pod doesn't fit it.
	Nodes       []NodeGroup `json:"nodes,omitempty"`
	NearestMiss string      `json:"nearestMiss,omitempty"`
	Remedies    []string    `json:"remedies,omitempty"`
}

// NodeGroup is the nodes that fail for one reason.
type NodeGroup struct {
	Reason string   `json:"reason"`
	Nodes  []string `json:"nodes"`
}

// Explain reads the cluster and decides on one pod as the scheduler would.
func Explain(ctx context.Context, client kubernetes.Interface, settings Settings, leaseNamespace, namespace, name string) (Explanation, error) {
	object, err := client.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return Explanation{}, fmt.Errorf("namespace %s: %w: check the name, -n and --context", namespace, err)
	}
	cluster := ledger.New(settings.Parser)
	if awaitsPlacement(object) {
		if cluster, err = readCluster(ctx, allSources(client, leaseNamespace), settings.Parser); err != nil {
			return Explanation{}, err
		}
		cluster.RemovePod(object.UID) // It may have been bound in between.
	}
	return explain(cluster, object, settings)
}

func explain(cluster *ledger.Cluster, object *corev1.Pod, settings Settings) (Explanation, error) {
	pod, misses := admit(object, settings.Parser)
	e := Explanation{Pod: pod.Key(), Request: map[string]string{}, Node: object.Spec.NodeName}
	for _, c := range pod.Request.Containers {
		e.Request[c.Name] = c.String()
	}
	grant, err := api.ReadGrant(object.Annotations, object.UID, e.Node)
	if !awaitsPlacement(object) {
		e.Grant, e.Message = grant.Containers, describeSettled(object, grant, len(e.Request) > 0)
		return e, err
	}
	policies := settings.policies()
	if misses == nil {
		var place placement.Placement
		if place, misses = placement.Place(cluster, pod, policies); misses == nil {
			e.Message = fmt.Sprintf("it fits node %s now; if it stays Pending, check that a scheduler answers to %q, and see the pod's events", place.Grant.Node, object.Spec.SchedulerName)
			return e, nil
		}
		e.addRemedies(placement.FindRemedies(cluster, pod, policies), pod.Request)
	}
	e.Reason, e.Message = string(misses.Reason), misses.String()
	for _, g := range misses.Groups {
		e.Nodes = append(e.Nodes, NodeGroup{string(g.Miss), g.Nodes})
	}
	if node := object.Status.NominatedNodeName; node != "" {
		e.Remedies = append(e.Remedies, "room is kept for it on "+node+", where pods of lower priority are leaving")
	}
	return e, nil
}

func describeSettled(pod *corev1.Pod, grant api.Grant, asks bool) string {
	switch {
	case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		return "it has finished, and holds nothing"
	case pod.Spec.NodeName == "" && pod.DeletionTimestamp != nil:
		return "it is being deleted"
	case pod.Spec.NodeName == "":
		return "it waits for its scheduling gate " + pod.Spec.SchedulingGates[0].Name + " to be removed"
	case grant.Previous != nil:
		return "it is bound to " + pod.Spec.NodeName + ", which has yet to confirm a resize: see the pod's events"
	case asks && len(grant.Containers) == 0:
		return "it is bound to " + pod.Spec.NodeName + " with no grant, so gpuslice didn't place it: create it again with schedulerName: gpuslice"
	}
	return "it is bound to " + pod.Spec.NodeName
}

func (e *Explanation) addRemedies(r placement.Remedies, request api.PodRequest) {
	for _, s := range r.Smaller {
		what := s.Memory.String()
		switch asked := request.Containers[0]; {
		case s.GPUs != asked.GPUs:
			what = text.Count(s.GPUs, "GPU")
		case s.Memory == asked.Memory:
			what = text.Count(int(s.Cores), "core")
		case s.GPUs > 1:
			what += " on each GPU"
		}
		e.Remedies = append(e.Remedies, fmt.Sprintf("%s would fit now on %s", what, s.Node))
		if e.NearestMiss == "" {
			e.NearestMiss = s.Node
		}
	}
	if len(r.Ending) == 0 {
		return
	}
	var names []string
	for _, p := range r.Ending {
		names = append(names, p.Key())
	}
	verb := "end"
	if len(names) == 1 {
		verb = "ends"
	}
	e.Remedies = append(e.Remedies, fmt.Sprintf("fits when %s %s, on %s", strings.Join(names, " and "), verb, r.EndingNode))
	if e.NearestMiss == "" {
		e.NearestMiss = r.EndingNode
	}
}
