//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

func unknownService(name string) error {
	return fmt.Errorf("%q can't be stopped or started: name kubelet, containerd, apiserver, scheduler or nri-plugin", name)
}

// Start returns when the service works. It must run inside.
func (l *Lab) Start(name string) error {
	switch name {
	case "apiserver":
		return errors.Join(spawn(name, l.Plane().APIServer()...), l.await(name, func(ctx context.Context, client kubernetes.Interface) error {
			return client.CoreV1().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
		}))
	case "containerd":
		return errors.Join(spawn(name, l.Tools.Path(name), "--config", containerdConfig), Await(name, time.Minute, func() error {
			_, err := l.Run(l.Tools.Path("ctr"), "--connect-timeout=1s", "version")
			return err
		}))
	case "kubelet":
		err := spawn(name, l.Tools.Path(name), "--config="+kubeletConfig, "--kubeconfig="+l.Plane().Kubeconfig("kubelet"), "--node-ip="+nodeIP, "--hostname-override="+Node)
		return errors.Join(err, l.await(name, func(ctx context.Context, client kubernetes.Interface) error {
			return client.CoreV1().RESTClient().Get().AbsPath("/api/v1/nodes", Node, "proxy/healthz").MaxRetries(0).Do(ctx).Error()
		}))
	case "scheduler":
		return l.scaleScheduler(2)
	case "nri-plugin":
		return l.switchPlugin("null", 1)
	}
	return unknownService(name)
}

// Stop returns when the service has ended. It must run inside.
func (l *Lab) Stop(name string) error {
	switch name {
	case "apiserver", "containerd", "kubelet":
		return kill(name, syscall.SIGTERM)
	case "scheduler":
		return l.scaleScheduler(0)
	case "nri-plugin":
		return l.switchPlugin(`"true"`, 0)
	}
	return unknownService(name)
}

// Kill ends the API server, containerd or the kubelet with no warning.
func (l *Lab) Kill(name string) error { return kill(name, syscall.SIGKILL) }

func (l *Lab) await(what string, check func(context.Context, kubernetes.Interface) error) error {
	client, err := l.Plane().Client()
	if err != nil {
		return err
	}
	return Await(what, 2*time.Minute, func() error {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		return check(ctx, client)
	})
}

func (l *Lab) scaleScheduler(replicas int32) error {
	return errors.Join(l.await("the scheduler's Deployment", func(ctx context.Context, client kubernetes.Interface) error {
		_, err := client.AppsV1().Deployments(Namespace).Patch(ctx, "gpuslice-scheduler", types.MergePatchType,
			fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas), metav1.PatchOptions{FieldManager: "helm"})
		return err
	}), l.awaitScheduler(replicas))
}

// switchPlugin stops the DaemonSet's pod by asking for a label that the node doesn't have.
func (l *Lab) switchPlugin(label string, pods int32) error {
	return errors.Join(l.await("the plugin's DaemonSet", func(ctx context.Context, client kubernetes.Interface) error {
		_, err := client.AppsV1().DaemonSets(Namespace).Patch(ctx, "gpuslice-plugin", types.MergePatchType,
			fmt.Appendf(nil, `{"spec":{"template":{"spec":{"nodeSelector":{"lab.local/stopped":%s}}}}}`, label), metav1.PatchOptions{})
		return err
	}), l.awaitPlugin(pods))
}

func (l *Lab) awaitScheduler(replicas int32) error {
	return l.await("the scheduler's pods", func(ctx context.Context, client kubernetes.Interface) error {
		d, err := client.AppsV1().Deployments(Namespace).Get(ctx, "gpuslice-scheduler", metav1.GetOptions{})
		if err != nil {
			return err
		}
		return rolledOut(ctx, client, "scheduler", replicas, d.Status.ObservedGeneration == d.Generation, min(d.Status.UpdatedReplicas, d.Status.ReadyReplicas))
	})
}

func (l *Lab) awaitPlugin(pods int32) error {
	return l.await("the plugin's pod", func(ctx context.Context, client kubernetes.Interface) error {
		d, err := client.AppsV1().DaemonSets(Namespace).Get(ctx, "gpuslice-plugin", metav1.GetOptions{})
		if err != nil {
			return err
		}
		return rolledOut(ctx, client, "plugin", pods, d.Status.ObservedGeneration == d.Generation, min(d.Status.UpdatedNumberScheduled, d.Status.NumberReady))
	})
}

// rolledOut also waits for old pods to be gone.
func rolledOut(ctx context.Context, client kubernetes.Interface, component string, want int32, observed bool, ready int32) error {
	pods, err := client.CoreV1().Pods(Namespace).List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=" + component})
	if err == nil && (!observed || ready != want || len(pods.Items) != int(want)) {
		return fmt.Errorf("%d exist and %d of %d are new and ready", len(pods.Items), ready, want)
	}
	return err
}

// Reboot ends every container and forgets what a reboot would, keeping the API server up.
func (l *Lab) Reboot() error {
	ctr := func(args ...string) (string, error) {
		return l.Run(append([]string{l.Tools.Path("ctr"), "--namespace=k8s.io"}, args...)...)
	}
	if err := l.Stop("kubelet"); err != nil {
		return err
	}
	err := Await("the containers to end", time.Minute, func() error {
		tasks, err := ctr("tasks", "list", "--quiet")
		for id := range strings.FieldsSeq(tasks) {
			_, _ = ctr("tasks", "kill", "--signal=9", id)
			err = errors.New("some still run")
		}
		return err
	})
	return errors.Join(err, l.Stop("containerd"), os.RemoveAll("/var/run/cdi"), l.Start("containerd"), l.Start("kubelet"))
}
