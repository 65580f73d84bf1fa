package api

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestMemoryUnits(t *testing.T) {
	for text, want := range map[string]MiB{
		"4Gi": 4096, "4GiB": 4096, "4 GiB": 4096, "4gi": 4096, "4096Mi": 4096, "4096": 4096, " 4Gi\n": 4096,
		"1.5Gi": 1536, ".5Gi": 512, "4G": 3815, "4GB": 3815, "512M": 489, "8k": 8000, "1.5k": 1500,
		"010": 10, "4194304Ki": 4096, "1Ti": 1 << 20,
	} {
		if got, err := parseMemory(text); got != want || err != nil {
			t.Errorf("%q = %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestBadMemoryGetsTheFix(t *testing.T) {
	for text, want := range map[string]string{
		"4g": "write 4Gi", "512m": "write 512Mi", "1.5": "1.5Gi", "0": "remove the annotation", "0Gi": "positive",
		"banana": "such as 4Gi", "-1": "positive", "": "such as 4Gi", "4,5Gi": "such as 4Gi", "0x10": "such as 4Gi",
		"4Gx": "unknown unit", "8Ki": "less than 1 MiB", "17179869184": "bare number is MiB",
		strings.Repeat("9", 1<<18): "such as 4Gi",
	} {
		if got, err := parseMemory(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q = %d, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestEverySpellingOfAnAmountAgrees(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		m := MiB(1 + rng.Int64N(int64(maxMemory)))
		for _, text := range []string{
			m.String(), fmt.Sprint(int64(m)), fmt.Sprintf("%d MiB", m), fmt.Sprintf("%dKi", m*1024),
			fmt.Sprintf("%.10fGi", float64(m)/1024), fmt.Sprintf("%d.%03dk", m/1000, m%1000),
		} {
			if got, err := parseMemory(text); got != m || err != nil {
				t.Fatalf("%q = %d, %v; want %d", text, got, err, m)
			}
		}
		mb := 2 + rng.Int64N(1e6)
		if got, _ := parseMemory(fmt.Sprintf("%dMB", mb)); got.Bytes() < mb*1e6 || (got-1).Bytes() >= mb*1e6 {
			t.Fatalf("%dMB = %d MiB, which is not rounded up to the next", mb, got)
		}
	}
}

func FuzzParseMemory(f *testing.F) {
	for _, seed := range []string{"4Gi", "1.5 GB", "8k", "-1", "1e9"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		m, err := parseMemory(text)
		if err != nil {
			return
		}
		if again, err := parseMemory(m.String()); m < 1 || m > maxMemory || again != m || err != nil {
			t.Fatalf("%q = %d, which reads back as %d, %v", text, m, again, err)
		}
	})
}
