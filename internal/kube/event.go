// Package kube holds the API server chores that both daemons have.
package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record/util"

	"github.com/gpuslice/gpuslice/internal/text"
)

// MaxMessage is the API server's limit for an event's text, and ours for a condition's.
const MaxMessage = 1024

// Event is one thing to tell the owner of a pod or node.
//
// client-go's recorder isn't used: it drops events once 1,000 wait, as they do in any burst.
type Event struct {
	About           corev1.ObjectReference
	Warning         bool
	Reason, Message string
}

// PodRef refers to a pod.
func PodRef(namespace, name string, uid types.UID) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: namespace, Name: name, UID: uid}
}

// NodeRef refers to a node as the kubelet does, which is what kubectl describe looks for.
func NodeRef(name string) corev1.ObjectReference {
	return corev1.ObjectReference{Kind: "Node", Name: name, UID: types.UID(name)}
}

// Write stores the event in one request.
func (e Event) Write(ctx context.Context, client kubernetes.Interface, component string) error {
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: e.About.Namespace, Name: util.GenerateEventName(e.About.Name, now.UnixNano())},
		InvolvedObject: e.About, Type: corev1.EventTypeNormal, Reason: e.Reason, Message: text.Clip(text.Plain(e.Message), MaxMessage),
		Source: corev1.EventSource{Component: component}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	if event.Namespace == "" {
		event.Namespace = metav1.NamespaceDefault
	}
	if e.Warning {
		event.Type = corev1.EventTypeWarning
	}
	// The typed client would decode the answer, which nobody reads.
	if err := client.CoreV1().RESTClient().Post().Namespace(event.Namespace).Resource("events").Body(event).Do(ctx).Error(); err != nil {
		return fmt.Errorf("writing the %s event for %s: %w", e.Reason, e.About.Name, err)
	}
	return nil
}
