// Package scenario reads the nodes and pods of a simulation from files, as people have them.
package scenario

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuslice/gpuslice/api"
)

// The limits on input.
const (
	MaxFileSize = 128 << 20
	MaxNodes    = 20_000
	MaxPods     = 200_000
)

// Scenario gathers what files hold. Any file may hold any kind.
type Scenario struct {
	Parser api.Parser
	Stdin  io.Reader
	// Skipped says what was read and left out.
	Skipped []string

	nodes  []*corev1.Node
	others []metav1.Object
	pods   []*corev1.Pod
	// workloads are expanded at the end, unless their pods turn out to be there too.
	workloads []workload
	replicas  int
	// seen says where each node and pod was, to refuse a second of the same name.
	seen map[string]string
}

// Read adds a file, or stdin for "-".
func (s *Scenario) Read(path string) error {
	input := s.Stdin
	if path == "-" {
		path = "stdin"
	} else {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		input = f
	}
	content, err := io.ReadAll(io.LimitReader(input, MaxFileSize+1))
	if len(content) > MaxFileSize {
		return fmt.Errorf("%s is larger than the limit of %d MiB: leave out what isn't needed", path, MaxFileSize>>20)
	}
	if err == nil {
		// This drops a BOM, and reads the UTF-16 that PowerShell's > writes.
		content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	content = bytes.ReplaceAll(bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	if header, ok := findHeader(content); ok {
		return s.readTrace(path, content, header)
	}
	return s.readManifests(path, content)
}

var uniform = regexp.MustCompile(`^([0-9]+)x([0-9]+)x([0-9][^/]*)$`)

// ReadNodes is Read, and also takes NODESxGPUSxMEMORY, such as 4x8x80Gi.
func (s *Scenario) ReadNodes(source string) error {
	m := uniform.FindStringSubmatch(source)
	if _, err := os.Stat(source); m == nil || err == nil {
		return s.Read(source)
	}
	nodes, _ := strconv.Atoi(m[1]) // One that overflows is the largest int, and refused below.
	gpus, _ := strconv.Atoi(m[2])
	var memory api.MiB
	if err := memory.Parse(m[3]); err != nil {
		return fmt.Errorf("--nodes %s: %q %w", source, m[3], err)
	}
	if nodes < 1 || nodes > MaxNodes || gpus < 1 || gpus > api.MaxGPUs {
		return fmt.Errorf("--nodes %s: pass 1 to %d nodes of 1 to %d GPUs, as in 4x8x80Gi", source, MaxNodes, api.MaxGPUs)
	}
	for range nodes {
		name := fmt.Sprintf("n%0*d", len(strconv.Itoa(nodes)), len(s.nodes)+1)
		if err := s.addNode(source, uniformNode(name, gpus, api.GPU{Model: "GPU", Memory: memory, Slots: 10})); err != nil {
			return err
		}
	}
	return nil
}

func uniformNode(name string, count int, gpu api.GPU) *corev1.Node {
	var inventory api.Inventory
	for i := range count {
		gpu.UUID, gpu.Index, gpu.Healthy = fmt.Sprint("GPU-", i), i, true
		inventory.GPUs = append(inventory.GPUs, gpu)
	}
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{api.InventoryAnnotation: inventory.Encode()}}}
}

// claim refuses a name that has been read before, and input past the limits.
func (s *Scenario) claim(where, kind, name string) error {
	if first, ok := s.seen[kind+name]; ok {
		return fmt.Errorf("%s: %s %q is also at %s: remove or rename one", where, kind, name, first)
	}
	if len(s.nodes) >= MaxNodes && kind == "node" || len(s.pods)+s.replicas >= MaxPods && kind != "node" {
		return fmt.Errorf("%s: the limits are %d nodes and %d pods: use fewer", where, MaxNodes, MaxPods)
	}
	if s.seen == nil {
		s.seen = map[string]string{}
	}
	s.seen[kind+name] = where
	return nil
}

// addNode takes a resource that the node doesn't state to be plentiful.
func (s *Scenario) addNode(where string, node *corev1.Node) error {
	if node.Name == "" {
		return fmt.Errorf("%s: a node has no name: give it one", where)
	}
	if err := useHAMiInventory(node); err != nil {
		return fmt.Errorf("%s: node %s: %w", where, node.Name, err)
	}
	if text, ok := node.Annotations[api.InventoryAnnotation]; ok {
		if _, err := api.ParseInventory(text); err != nil {
			return fmt.Errorf("%s: node %s: %w", where, node.Name, err)
		}
	}
	allocatable := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("1M"), corev1.ResourcePods: resource.MustParse("1M"),
		corev1.ResourceMemory: resource.MustParse("1Ei"), corev1.ResourceEphemeralStorage: resource.MustParse("1Ei"),
	}
	for _, list := range []corev1.ResourceList{node.Status.Capacity, node.Status.Allocatable} {
		for name, amount := range list {
			allocatable[name] = amount
		}
	}
	// The plugin would replace what another tool published.
	for _, name := range s.Parser.Resources() {
		delete(allocatable, name)
	}
	node.Status.Allocatable = allocatable
	if node.Labels[corev1.LabelHostname] == "" {
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelHostname, node.Name)
	}
	err := s.claim(where, "node", node.Name)
	s.nodes = append(s.nodes, node)
	return err
}

// Cluster returns the nodes, namespaces and quotas, and how many of them are nodes.
func (s *Scenario) Cluster() (objects []metav1.Object, nodes int) {
	for _, node := range s.nodes {
		objects = append(objects, node)
	}
	return append(objects, s.others...), len(s.nodes)
}
