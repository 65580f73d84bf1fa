package scenario

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

var separator = regexp.MustCompile(`^(---|\.\.\.)\s*(#.*)?$`)

// readManifests splits the documents itself, since the library's reader doesn't count lines.
func (s *Scenario) readManifests(path string, content []byte) error {
	var document []byte
	first, number := 1, 0
	for line := range bytes.Lines(append(content, "\n---"...)) {
		if number++; !separator.Match(bytes.TrimSpace(line)) || line[0] == ' ' {
			document = append(document, line...)
			continue
		}
		if err := s.readDocument(path, first, document); err != nil {
			return err
		}
		document, first = nil, number+1
	}
	return nil
}

func (s *Scenario) readDocument(path string, line int, document []byte) error {
	lineAt := func(offset int) int {
		return line + bytes.Count(document[:len(document)-len(bytes.TrimSpace(document[offset:]))], []byte("\n"))
	}
	document = bytes.TrimRight(document, " \t\n")
	// JSON may be several values in a row, as jq prints them.
	values := json.NewDecoder(bytes.NewReader(document))
	for read := 0; ; read++ {
		var value json.RawMessage
		where := fmt.Sprintf("%s:%d", path, lineAt(int(values.InputOffset())))
		err := values.Decode(&value)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && read == 0 || err == nil && read == 0 && value[0] != '{' && value[0] != '[' {
			// The blank lines make the library's line numbers those of the file.
			if value, err = yaml.YAMLToJSONStrict(document); err != nil {
				_, err = yaml.YAMLToJSONStrict(append(bytes.Repeat([]byte("\n"), line-1), document...))
				return fmt.Errorf("%s: %w", path, err)
			}
			return s.readObject(where, value, "")
		}
		if err != nil {
			return fmt.Errorf("%s: %w", where, err)
		}
		if err := s.readObject(where, value, ""); err != nil {
			return err
		}
	}
}

// readObject passes over kinds that play no part in placement. kind is for a typed list's items.
func (s *Scenario) readObject(where string, value json.RawMessage, kind string) error {
	var header struct {
		Kind  string
		Items []json.RawMessage
	}
	switch {
	case string(value) == "null":
		return nil
	case value[0] == '[':
		header.Kind = "List"
		_ = json.Unmarshal(value, &header.Items) // It is known to be valid.
	case json.Unmarshal(value, &header) != nil || header.Kind+kind == "":
		return fmt.Errorf("%s: this is neither a Kubernetes object, which has a kind, nor the trace's CSV, whose header has cpu_milli", where)
	}
	if header.Kind != "" {
		kind = header.Kind
	}
	if itemKind, isList := strings.CutSuffix(kind, "List"); isList {
		for i, item := range header.Items {
			if err := s.readObject(fmt.Sprintf("%s, item %d", where, i+1), item, itemKind); err != nil {
				return err
			}
		}
		return nil
	}
	switch kind {
	case "Node":
		return decode(where, value, func(node *corev1.Node) error { return s.addNode(where, node) })
	case "Pod":
		return decode(where, value, func(pod *corev1.Pod) error { return s.addPod(where, pod) })
	case "Deployment", "StatefulSet", "ReplicaSet", "Job":
		return decode(where, value, func(w *workload) error { return s.addWorkload(where, kind, w) })
	case "Namespace":
		return decode(where, value, func(ns *corev1.Namespace) error { return s.addOther(ns) })
	case "ResourceQuota":
		return decode(where, value, func(q *corev1.ResourceQuota) error { return s.addOther(q) })
	case "DaemonSet", "CronJob", "ReplicationController":
		s.Skipped = append(s.Skipped, fmt.Sprintf("%s: a %s is not simulated: give its pods instead", where, kind))
	default:
		return s.checkKind(where, kind)
	}
	return nil
}

// checkKind keeps a misspelt kind, or a custom one that may stand for pods, from going unnoticed.
func (s *Scenario) checkKind(where, kind string) error {
	for known := range scheme.Scheme.AllKnownTypes() {
		if known.Kind == kind {
			return nil
		}
		if strings.EqualFold(known.Kind, strings.TrimSpace(kind)) {
			return fmt.Errorf("%s: the kind is %q: write %s", where, kind, known.Kind)
		}
	}
	s.Skipped = append(s.Skipped, fmt.Sprintf("%s: the kind %.40q is not simulated: if it makes pods, give them instead", where, kind))
	return nil
}

func (s *Scenario) addOther(object metav1.Object) error {
	if _, isQuota := object.(*corev1.ResourceQuota); isQuota && object.GetNamespace() == "" {
		object.SetNamespace(metav1.NamespaceDefault)
	}
	s.others = append(s.others, object)
	return nil
}

func decode[T any](where string, value json.RawMessage, use func(*T) error) error {
	var object T
	err := json.Unmarshal(value, &object)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		switch mismatch.Type.String() {
		case "string":
			return fmt.Errorf("%s: %s has a %s where Kubernetes wants text: put it in quotes", where, mismatch.Field, mismatch.Value)
		case "int32", "int64":
			return fmt.Errorf("%s: %s has a %s: write a whole number, without quotes", where, strings.ToLower(mismatch.Field), mismatch.Value)
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", where, err)
	}
	return use(&object)
}
