//go:build cluster

// Package cluster tests the scheduler's own program against a real etcd and API server on
// loopback. Its nodes are only objects, so it needs no root.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/gpuslice/gpuslice/internal/fixture"
	"github.com/gpuslice/gpuslice/test/internal/plane"
	"github.com/gpuslice/gpuslice/test/internal/tools"
)

// world is a control plane of one test's own.
type world struct {
	Cluster
	plane     plane.Plane
	gpuslice  string
	apiServer *process
}

type process struct {
	*exec.Cmd
	ended chan struct{}
}

// stop returns when the process has ended.
func (p *process) stop(signal syscall.Signal) {
	_ = p.Process.Signal(signal) // It may have ended already.
	<-p.ended
}

func (w *world) freePort() int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.Must(err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

func setup(t testing.TB) *world {
	w := &world{Cluster: Cluster{TB: t}}
	repository, err := tools.Repository(".")
	w.Must(err)
	w.gpuslice = filepath.Join(repository, "bin", "gpuslice")
	w.plane = plane.Plane{Dir: t.TempDir(), Bind: "127.0.0.1", Advertise: "127.0.0.1", Port: w.freePort(), EtcdPort: w.freePort(), PeerPort: w.freePort()}
	w.plane.Tools, err = tools.Get(repository)
	w.Must(errors.Join(err, w.plane.WriteFiles("none")))
	w.Client, err = w.plane.Client()
	w.Must(err)
	w.run(w.plane.Etcd(t.TempDir())...)
	w.startAPIServer()
	w.Cluster = NewCluster(t, w.Client)
	return w
}

// startAPIServer leaves off the plugins whose work a kubelet or controller would have to undo.
func (w *world) startAPIServer() {
	w.apiServer = w.run(append(w.plane.APIServer(), "--disable-admission-plugins=TaintNodesByCondition,StorageObjectInUseProtection")...)
	w.Eventually(func() error {
		return w.Client.CoreV1().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(context.Background()).Error()
	})
}

// run starts a program that ends with the test. Its output is shown if the test fails.
func (w *world) run(args ...string) *process {
	log, err := os.CreateTemp(w.plane.Dir, "log")
	w.Must(err)
	defer log.Close()
	p := &process{exec.Command(args[0], args[1:]...), make(chan struct{})}
	p.Stdout, p.Stderr = log, log
	w.Must(p.Start())
	go func() {
		_ = p.Wait()
		close(p.ended)
	}()
	w.Cleanup(func() {
		p.stop(syscall.SIGKILL)
		if output, _ := os.ReadFile(log.Name()); w.Failed() && args[0] == w.gpuslice {
			w.Logf("%s", output[max(0, len(output)-2000):])
		}
	})
	return p
}

func (w *world) scheduler(flags ...string) *process {
	return w.run(slices.Concat([]string{w.gpuslice, "scheduler", "--kubeconfig", w.plane.Kubeconfig("admin")}, flags)...)
}

func (w *world) cli(args ...string) string {
	w.Helper()
	output, err := exec.Command(w.gpuslice, append(args, "--kubeconfig", w.plane.Kubeconfig("admin"), "-n", w.Namespace)...).CombinedOutput()
	if err != nil {
		w.Fatalf("%v: %s", err, output)
	}
	return string(output)
}

func (w *world) addNodes(nodes ...*corev1.Node) {
	w.Helper()
	for _, node := range nodes {
		_, err := w.Client.CoreV1().Nodes().Create(context.Background(), node, metav1.CreateOptions{})
		w.Must(err)
	}
}

// leader returns the holder of the Lease, once there is one.
func (w *world) leader() (holder string) {
	w.Eventually(func() error {
		lease, err := w.Client.CoordinationV1().Leases("gpuslice").Get(context.Background(), "gpuslice-scheduler", metav1.GetOptions{})
		if err != nil {
			return err
		}
		holder = *lease.Spec.HolderIdentity
		return Equal("held", holder != "", true)
	})
	return holder
}

// gpuOf returns the UUID of a bound pod's first slice.
func (w *world) gpuOf(name string) string {
	w.Helper()
	return w.Bound(name).Containers["main"][0].UUID
}

// settle returns once the scheduler has decided on every pod that existed.
func (w *world) settle() {
	w.Helper()
	name := fmt.Sprint("marker-", w.freePort())
	w.Create(name, "gpumem=banana")
	w.Waits(name, "InvalidRequest")
	w.Remove(name)
}

func create[T any](w *world, create func(context.Context, *T, metav1.CreateOptions) (*T, error), object *T) *T {
	w.Helper()
	made, err := create(context.Background(), object, metav1.CreateOptions{})
	w.Must(err)
	return made
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }
