package api

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// MiB is an amount of GPU memory.
type MiB int64

// Percent is a share of one GPU's compute ("cores").
type Percent int

const (
	// AllCores is all of one GPU's compute.
	AllCores Percent = 100
	// MaxGPUs is the most GPUs that a node may list or a container may ask for.
	MaxGPUs = 64

	// maxMemory, 4 TiB, is beyond any GPU. A larger number is a byte count written by mistake.
	maxMemory MiB = 1 << 22
	mebibyte      = 1 << 20
	// maxValueLen bounds the work that one amount can cause, and how much of it an error quotes.
	maxValueLen = 64
)

// Bytes returns the amount in bytes.
func (m MiB) Bytes() int64 { return int64(m) * mebibyte }

// String is exact: a request may repeat it and get the same amount.
func (m MiB) String() string {
	if m != 0 && m%1024 == 0 {
		return fmt.Sprintf("%dGi", m/1024)
	}
	return fmt.Sprintf("%dMi", m)
}

var numberAndUnit = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?|\.[0-9]+) *([A-Za-z%]*)$`)

// splitAmount reads a plain decimal number and the unit after it.
func splitAmount(text string) (n *big.Rat, digits, unit string, ok bool) {
	if len(text) > maxValueLen {
		return nil, "", "", false
	}
	m := numberAndUnit.FindStringSubmatch(strings.TrimSpace(text))
	if m == nil {
		return nil, "", "", false
	}
	n, ok = new(big.Rat).SetString(m[1])
	return n, m[1], m[2], ok
}

// parseMemory reads an annotation's amount of memory. Its errors complete "KEY=VALUE ...".
func parseMemory(text string) (MiB, error) {
	n, digits, unit, ok := splitAmount(text)
	if !ok {
		return 0, errors.New("is not an amount of memory: write a positive amount such as 4Gi, or 4096 for MiB")
	}
	if unit == "m" || unit == "g" || unit == "t" {
		return 0, fmt.Errorf("is ambiguous: write %s%si", digits, strings.ToUpper(unit))
	}
	size, isCount := unitBytes(unit)
	if size == 0 {
		return 0, errors.New("has an unknown unit: use Mi or Gi, as in 4Gi")
	}
	if n.Sign() == 0 {
		return 0, errors.New("asks for no memory: write a positive amount such as 4Gi, or remove the annotation")
	}
	n.Mul(n, big.NewRat(size, mebibyte))
	switch {
	case isCount && !n.IsInt():
		return 0, fmt.Errorf("is not a whole number of MiB: add a unit, as in %sGi", digits)
	case n.Cmp(big.NewRat(1, 1)) < 0:
		return 0, errors.New("is less than 1 MiB: write an amount such as 4Gi")
	case n.Cmp(big.NewRat(int64(maxMemory), 1)) > 0:
		return 0, fmt.Errorf("is more than any GPU has (the limit is %s): a bare number is MiB, so write an amount such as 4Gi", maxMemory)
	}
	m := MiB(floor(n))
	if !n.IsInt() {
		m++
	}
	return m, nil
}

// unitBytes returns a unit's size, or 0. A count is a number of MiB with no unit of its own:
// the API server prints 8000 as 8k.
func unitBytes(unit string) (size int64, isCount bool) {
	switch strings.ToLower(unit) {
	case "":
		return mebibyte, true
	case "k":
		return 1000 * mebibyte, true
	case "ki", "kib":
		return 1 << 10, false
	case "mi", "mib":
		return 1 << 20, false
	case "gi", "gib":
		return 1 << 30, false
	case "ti", "tib":
		return 1 << 40, false
	case "m", "mb":
		return 1e6, false
	case "g", "gb":
		return 1e9, false
	case "t", "tb":
		return 1e12, false
	}
	return 0, false
}

func floor(n *big.Rat) int64 { return new(big.Int).Quo(n.Num(), n.Denom()).Int64() }

func bytesToMiB(bytes int64) MiB { return MiB((bytes-1)/mebibyte + 1) }

// span is the range of a whole number in a request.
type span struct {
	min, max int64
	// suffix may follow the number in an annotation.
	suffix string
}

func (s span) parse(text string) (int64, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(text), s.suffix)), 10, 64)
	if err != nil || n < s.min || n > s.max {
		return 0, s.refusal()
	}
	return n, nil
}

func (s span) refusal() error {
	return fmt.Errorf("is not valid: write a whole number from %d to %d", s.min, s.max)
}

// invalid completes a problem with the key and the quoted value that caused it.
func invalid[K ~string](key K, value string, problem error) error {
	return fmt.Errorf("%s=%.*q %w", key, maxValueLen, value, problem)
}

// splitList reads a comma list, dropping blanks.
func splitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// Parse reads an amount as annotations have it. An error completes a sentence about the text.
func (m *MiB) Parse(text string) (err error) {
	*m, err = parseMemory(text)
	return err
}
