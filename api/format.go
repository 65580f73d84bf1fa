package api

import (
	"encoding/json"
	"fmt"
	"regexp"
)

// formatVersion is the "v" of all stored formats.
const formatVersion = 1

// A UUID ends up in CDI device names, metric labels and terminals.
var validUUID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.:-]{0,95}$`)

// decode checks the version before anything else, since another version may have another shape.
func decode[T Inventory | Grant | Resized](text string, into *T) error {
	var header struct {
		V int `json:"v"`
	}
	if err := json.Unmarshal([]byte(text), &header); err != nil {
		return fmt.Errorf("is not valid JSON: %w", err)
	}
	if header.V != formatVersion {
		return fmt.Errorf("has version %d, and this gpuslice reads only version %d (upgrade gpuslice if a newer one wrote it)", header.V, formatVersion)
	}
	if err := json.Unmarshal([]byte(text), into); err != nil {
		return fmt.Errorf("is malformed: %w", err)
	}
	return nil
}

func encode[T Inventory | Grant | Resized](value T) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // These types hold only strings, numbers and booleans.
	}
	return string(text)
}

// uuidSet refuses a list of GPUs with a bad or repeated UUID.
type uuidSet map[string]bool

func (s uuidSet) add(uuid string) error {
	if !validUUID.MatchString(uuid) {
		return fmt.Errorf("has the invalid UUID %.*q", maxValueLen, uuid)
	}
	if s[uuid] {
		return fmt.Errorf("lists %s twice", uuid)
	}
	s[uuid] = true
	return nil
}
