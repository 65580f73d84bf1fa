package scenario

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpuslice/gpuslice/api"
)

// The trace counts in thousandths of a GPU, so a GPU is 1000 MiB, with no limit on slots.
const traceGPU api.MiB = 1000

// header is the line of a CSV file that names its columns. Titles may stand above it.
type header struct {
	line, offset int
	separator    rune
	columns      []string
}

func reader(content []byte, separator rune) *csv.Reader {
	r := csv.NewReader(bytes.NewReader(content))
	r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = separator, -1, separator != '\t'
	return r
}

func columnNames(cells []string) []string {
	names := make([]string, len(cells))
	for i, cell := range cells {
		names[i] = strings.Join(strings.Fields(strings.ToLower(strings.NewReplacer("_", " ", "-", " ").Replace(cell))), "_")
	}
	return names
}

func findHeader(content []byte) (h header, found bool) {
	for line := range bytes.Lines(content) {
		if h.line++; h.line > 50 || len(line) > 4096 {
			break
		}
		for _, h.separator = range ",;\t|" {
			cells, _ := reader(line, h.separator).Read() // A line that isn't CSV has no such column.
			if h.columns = columnNames(cells); len(cells) > 1 && slices.Contains(h.columns, "cpu_milli") {
				h.offset += len(line)
				return h, true
			}
		}
		h.offset += len(line)
	}
	return h, false
}

// row keeps its first error.
type row struct {
	header
	where string
	cells []string
	err   error
}

func (r *row) text(column string) string {
	if i := slices.Index(r.columns, column); i >= 0 && i < len(r.cells) {
		return strings.TrimSpace(r.cells[i])
	}
	return ""
}

// A spreadsheet may write 12 as 12.0 or 12,00. With three zeros that could be twelve thousand.
var wholeNumber = regexp.MustCompile(`^\+?([0-9]{1,12})(?:[.,]0{1,2})?$`)

func (r *row) number(column string, most int64) int64 {
	var n int64
	m := wholeNumber.FindStringSubmatch(r.text(column))
	if m != nil {
		n, _ = strconv.ParseInt(m[1], 10, 64)
	}
	if m == nil || n > most {
		r.err = cmp.Or(r.err, fmt.Errorf("%s: %s is %.40q: write a whole number from 0 to %d, with no separators", r.where, column, r.text(column), most))
		return 0
	}
	return n
}

func (r *row) resources() corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(r.number("cpu_milli", 1e9), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(r.number("memory_mib", 1e9)<<20, resource.BinarySI),
	}
}

func (s *Scenario) readTrace(path string, content []byte, h header) error {
	needed, add := []string{"name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli"}, s.addTracePod
	if slices.Contains(h.columns, "sn") {
		needed, add = []string{"sn", "cpu_milli", "memory_mib", "gpu", "model"}, s.addTraceNode
	}
	for _, column := range needed {
		if i := slices.Index(h.columns, column); i < 0 || slices.Contains(h.columns[i+1:], column) {
			return fmt.Errorf("%s:%d: the header must have the column %s once: nodes have sn, cpu_milli, memory_mib, gpu and model, and pods have name, cpu_milli, memory_mib, num_gpu and gpu_milli", path, h.line, column)
		}
	}
	for records := reader(content[h.offset:], h.separator); ; {
		cells, err := records.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if problem, ok := errors.AsType[*csv.ParseError](err); ok {
			return fmt.Errorf("%s:%d: %w: check its quotes", path, h.line+problem.StartLine, problem.Err)
		}
		line, _ := records.FieldPos(0)
		r := &row{header: h, where: fmt.Sprintf("%s:%d", path, h.line+line), cells: cells}
		switch {
		case strings.TrimSpace(strings.Join(cells, "")) == "" || strings.HasPrefix(cells[0], "#") || slices.Equal(columnNames(cells), h.columns):
		case strings.TrimSpace(strings.Join(cells[min(len(cells), len(h.columns)):], "")) != "":
			return fmt.Errorf("%s: it has %d cells and the header has %d: remove any %q inside a value", r.where, len(cells), len(h.columns), h.separator)
		default:
			if err := add(r); err != nil {
				return err
			}
		}
	}
}

func (s *Scenario) addTraceNode(r *row) error {
	node := uniformNode(r.text("sn"), int(r.number("gpu", api.MaxGPUs)), api.GPU{Model: r.text("model"), Memory: traceGPU, Slots: api.MaxSlots})
	if node.Status.Allocatable = r.resources(); r.err != nil {
		return r.err
	}
	return s.addNode(r.where, node)
}

func (s *Scenario) addTracePod(r *row) error {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: r.resources()}}}}}
	pod.Name = r.text("name")
	if gpus, milli := r.number("num_gpu", api.MaxGPUs), r.number("gpu_milli", int64(traceGPU)); gpus > 0 {
		pod.Annotations = map[string]string{string(s.Parser.Names.GPU): fmt.Sprint(gpus), string(s.Parser.Names.Memory): fmt.Sprint(milli)}
		// pandas and others spell an empty cell in these ways.
		if models := r.text("gpu_spec"); !slices.Contains([]string{"", "nan", "null", "none", "na", "n/a", "-"}, strings.ToLower(models)) {
			pod.Annotations["gpuslice.io/models"] = strings.ReplaceAll(models, "|", ",")
		}
	}
	if r.err != nil {
		return r.err
	}
	return s.addPod(r.where, pod)
}
