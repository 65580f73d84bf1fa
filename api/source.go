package api

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// source is the places where one container can ask. Its readers keep their first error, so
// that a dialect can be written as straight-line code.
type source struct {
	resources *corev1.ResourceRequirements
	// The pod's annotations, or nil where they are meant for another container.
	annotations, kaiAnnotations map[string]string
	err                         error
}

func (s *source) fail(err error) { s.err = cmp.Or(s.err, err) }

// quantity returns the container's limit, else its request.
func (s *source) quantity(name corev1.ResourceName) (resource.Quantity, bool) {
	q, ok := s.resources.Limits[name]
	if !ok {
		q, ok = s.resources.Requests[name]
	}
	return q, ok
}

// number returns a limit from 0 to most. An absent one is 0.
func (s *source) number(name corev1.ResourceName, most int64) int64 {
	q, ok := s.quantity(name)
	if !ok {
		return 0
	}
	n, whole := wholeNumber(q)
	if !whole || n > most {
		s.fail(invalid(name, q.String(), span{max: most}.refusal()))
		return 0
	}
	return n
}

func wholeNumber(q resource.Quantity) (int64, bool) {
	// The approximation goes first: exact arithmetic on 1e999999999 doesn't end.
	if f := q.AsApproximateFloat64(); !(f >= 0 && f <= 1<<60) {
		return 0, false
	}
	n := q.Value()
	return n, q.CmpInt64(n) == 0
}

// memory returns a limit that counts units of factor MiB. An absent one is 0.
func (s *source) memory(name corev1.ResourceName, factor MiB) MiB {
	q, ok := s.quantity(name)
	if !ok {
		return 0
	}
	factor = max(factor, 1)
	n, whole := wholeNumber(q)
	switch {
	case !whole:
		s.fail(invalid(name, q.String(), span{max: int64(maxMemory / factor)}.refusal()))
	case n > 0 && (q.Format == resource.BinarySI || n > int64(maxMemory/factor)):
		// The kubelet compares this number with the node's MiB, so bytes can't be honoured.
		unit, meant := "MiB", bytesToMiB(n)
		if factor > 1 {
			unit = fmt.Sprintf("units of %d MiB", factor)
		}
		if n < mebibyte {
			meant = MiB(n) * factor
		}
		s.fail(invalid(name, q.String(), fmt.Errorf("is not valid in limits, which count %s and take no unit: write %d", unit, (meant-1)/factor+1)))
	default:
		return MiB(n) * factor
	}
	return 0
}

// merge joins a name's annotation, if there is one, with its limit.
func merge[T ~int64](s *source, name corev1.ResourceName, limit T, parse func(string) (T, error)) (value T, annotated bool) {
	text, ok := s.annotations[string(name)]
	if !ok {
		return limit, false
	}
	value, err := parse(text)
	switch {
	case err != nil:
		s.fail(invalid(name, text, err))
	case limit != 0 && limit != value:
		s.fail(invalid(name, text, fmt.Errorf("in the annotation differs from %v in the limits: remove one", limit)))
	}
	return value, true
}
