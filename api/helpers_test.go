package api

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// pairs reads "key=value; key=value".
func pairs(text string) map[string]string {
	m := map[string]string{}
	for pair := range strings.SplitSeq(text, "; ") {
		if key, value, ok := strings.Cut(pair, "="); ok {
			m[key] = value
		}
	}
	return m
}

func container(name, limits string) corev1.Container {
	c := corev1.Container{Name: name, Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{}}}
	for key, value := range pairs(limits) {
		c.Resources.Limits[corev1.ResourceName(key)] = resource.MustParse(value)
	}
	return c
}

func podWith(annotations string, containers ...corev1.Container) *corev1.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: containers}}
	pod.Annotations = pairs(annotations)
	return pod
}

// A requestCase wants the request as text, or "error: " and a part of the message.
type requestCase struct{ annotations, limits, want string }

func checkRequests(t *testing.T, p Parser, cases []requestCase) {
	t.Helper()
	for _, c := range cases {
		got := "none"
		r, err := p.Parse(podWith(c.annotations, container("main", c.limits)))
		if err != nil {
			got = "error: " + err.Error()
		} else if len(r.Containers) > 0 {
			got = r.Containers[0].String()
		}
		part, wantErr := strings.CutPrefix(c.want, "error: ")
		if wantErr != (err != nil) || wantErr && !strings.Contains(got, part) || !wantErr && got != c.want {
			t.Errorf("annotations {%.80s} limits {%s}:\n got %s\nwant %s", c.annotations, c.limits, got, c.want)
		}
	}
}
