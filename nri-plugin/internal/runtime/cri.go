// Package runtime asks the container runtime and the kubelet what NRI can't tell.
package runtime

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	oci "github.com/opencontainers/runtime-spec/specs-go"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const callTimeout = 10 * time.Second

// Client talks CRI.
type Client struct {
	// Socket is the path that this process uses.
	Socket string
	conn   *grpc.ClientConn
	cri    cri.RuntimeServiceClient
}

// FindSocket returns the CRI socket, as seen from here. With no path it tries the usual ones.
// k3s and RKE2 come first, since Docker's containerd may run beside them.
func FindSocket(hostRoot, path string) (string, error) {
	paths := []string{path}
	if path == "" {
		paths = []string{"/run/k3s/containerd/containerd.sock", "/run/containerd/containerd.sock", "/run/crio/crio.sock"}
	}
	for _, path := range paths {
		if _, err := os.Stat(filepath.Join(hostRoot, path)); err == nil {
			return filepath.Join(hostRoot, path), nil
		}
	}
	return "", fmt.Errorf("no CRI socket is at %v: start containerd, or set --cri-socket", paths)
}

// Dial connects at the first call.
func Dial(hostRoot, path string) (*Client, error) {
	socket, err := FindSocket(hostRoot, path)
	if err != nil {
		return nil, err
	}
	conn, err := grpc.NewClient("unix:"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(16<<20)))
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", socket, err)
	}
	return &Client{socket, conn, cri.NewRuntimeServiceClient(conn)}, nil
}

// Close ends the connection.
func (c *Client) Close() { _ = c.conn.Close() }

// Version asks the runtime what it is.
func (c *Client) Version(ctx context.Context) (Version, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	v, err := c.cri.Version(ctx, &cri.VersionRequest{})
	if err != nil {
		return Version{}, fmt.Errorf("the runtime at %s doesn't answer (%w): start containerd, or set --cri-socket", c.Socket, err)
	}
	return Version{v.GetRuntimeName(), v.GetRuntimeVersion()}, nil
}

// Kill stops a container at once. With time to exit by itself it might report success, and
// the kubelet wouldn't make it again.
func (c *Client) Kill(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := c.cri.StopContainer(ctx, &cri.StopContainerRequest{ContainerId: id}); err != nil && status.Code(err) != codes.NotFound {
		return fmt.Errorf("stopping container %.12s: %w", id, err)
	}
	return nil
}

// Container is a running container, as the runtime made it.
type Container struct {
	ID, Name string
	Pod      *cri.PodSandbox
	Spec     oci.Spec
}

// Containers returns the running containers of the pods that keep accepts.
func (c *Client) Containers(ctx context.Context, keep func(*cri.PodSandbox) bool) ([]Container, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*callTimeout)
	defer cancel()
	sandboxes, err := c.cri.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{})
	if err != nil {
		return nil, fmt.Errorf("listing pods at %s: %w", c.Socket, err)
	}
	pods := map[string]*cri.PodSandbox{}
	for _, pod := range sandboxes.GetItems() {
		if keep(pod) {
			pods[pod.GetId()] = pod
		}
	}
	running, err := c.cri.ListContainers(ctx, &cri.ListContainersRequest{Filter: &cri.ContainerFilter{State: &cri.ContainerStateValue{State: cri.ContainerState_CONTAINER_RUNNING}}})
	if err != nil {
		return nil, fmt.Errorf("listing containers at %s: %w", c.Socket, err)
	}
	var containers []Container
	for _, item := range running.GetContainers() {
		pod := pods[item.GetPodSandboxId()]
		if pod == nil {
			continue
		}
		verbose, err := c.cri.ContainerStatus(ctx, &cri.ContainerStatusRequest{ContainerId: item.GetId(), Verbose: true})
		if err != nil {
			continue // It has ended since the list.
		}
		var info struct {
			RuntimeSpec oci.Spec `json:"runtimeSpec"`
		}
		if err := json.Unmarshal([]byte(verbose.GetInfo()["info"]), &info); err != nil {
			return nil, fmt.Errorf("reading the spec of container %.12s: %w", item.GetId(), err)
		}
		containers = append(containers, Container{item.GetId(), item.GetMetadata().GetName(), pod, info.RuntimeSpec})
	}
	return containers, nil
}
