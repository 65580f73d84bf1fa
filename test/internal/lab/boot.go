//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuslice/gpuslice/api"
)

// Boot runs inside, and starts everything.
func (l *Lab) Boot() error {
	p, start := l.Plane(), time.Now()
	for _, step := range []struct {
		what string
		run  func() error
	}{
		{"starting etcd, kube-apiserver and containerd", func() error {
			if err := errors.Join(p.WriteFiles(Node), l.configureNode(), l.installDriver()); err != nil {
				return err
			}
			return errors.Join(spawn("etcd", p.Etcd(scratch+"/etcd")...), spawn("apiserver", p.APIServer()...), l.Start("containerd"))
		}},
		{"loading the images", l.loadImages},
		{"starting kube-controller-manager, kube-scheduler and the kubelet", func() error {
			if err := l.Start("apiserver"); err != nil {
				return err
			}
			return errors.Join(spawn("controller-manager", p.ControllerManager("*")...), spawn("kube-scheduler", p.KubeScheduler()...), l.Start("kubelet"))
		}},
		{"installing gpuslice with Helm", func() error { return l.Install() }},
	} {
		fmt.Fprintln(os.Stderr, "lab:", step.what)
		if err := step.run(); err != nil {
			return err
		}
	}
	fmt.Fprintf(os.Stderr, "lab: up after %s; node %s offers %d simulated GPUs\n", time.Since(start).Round(time.Second), Node, len(l.GPUs))
	return nil
}

// Install installs or upgrades the chart, with the lab's values and then the given flags of
// helm. It returns when both daemons serve.
func (l *Lab) Install(flags ...string) error {
	_, err := l.Run(append([]string{
		l.Tools.Path("helm"), "upgrade", "--install", "gpuslice", filepath.Join(l.Repository, "deploy", "chart"), "--namespace", Namespace, "--create-namespace",
		"--force-conflicts", "--reset-values", "--set", "image.repository=" + gpusliceImage,
		"--set", "schedulerNames={gpuslice,hami-scheduler,volcano,koord-scheduler,kai-scheduler}",
	}, flags...)...)
	if err != nil {
		return err
	}
	if err := errors.Join(l.awaitScheduler(2), l.awaitPlugin(1)); err != nil {
		return err
	}
	client, err := l.Plane().Client()
	if err != nil {
		return err
	}
	return Await("the node's inventory", time.Minute, func() error {
		node, err := client.CoreV1().Nodes().Get(context.Background(), Node, metav1.GetOptions{})
		if err == nil && node.Annotations[api.InventoryAnnotation] == "" {
			return errors.New("there is none")
		}
		return err
	})
}
