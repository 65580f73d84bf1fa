package api

import (
	"fmt"

	"k8s.io/apimachinery/pkg/types"
)

// Resized is a node's acknowledgement of live resizes.
type Resized struct {
	V int `json:"v"`
	// Pods maps a pod to the generation of its grant that is in force, with usage inside it.
	Pods map[types.UID]int64 `json:"pods"`
}

// ParseResized reads the value of [ResizedAnnotation].
func ParseResized(text string) (Resized, error) {
	var r Resized
	if err := decode(text, &r); err != nil {
		return Resized{}, fmt.Errorf("%s %w", ResizedAnnotation, err)
	}
	return r, nil
}

// Encode returns the value of [ResizedAnnotation], in the current version.
func (r Resized) Encode() string {
	r.V = formatVersion
	return encode(r)
}
