//go:build limiter

package limiter

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gpuslice/gpuslice/test/internal/tools"
)

// fetch gets NVIDIA's files, which are under its licence and so not in this repository.
func fetch(t *testing.T, packages ...string) string {
	if _, err := exec.LookPath("micromamba"); err != nil {
		t.Skip("NVIDIA's files come from conda-forge, which needs micromamba")
	}
	dir, err := tools.Conda(packages...)
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func write(t *testing.T, path, content string) {
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestOurDeclarationsMatchNVIDIAsHeaders(t *testing.T) {
	include, _ := filepath.Glob(filepath.Join(fetch(t, "cuda-cudart-dev_linux-64=13.2.75", "cuda-nvml-dev=13.2.51"), "targets/*/include"))
	dir, values := t.TempDir(), ""
	for _, m := range regexp.MustCompile(`\t((?:CU|NVML)\w+) = `).FindAllStringSubmatch(read(t, "../../libvgpu/driver.h"), -1) {
		values += "VALUE(" + m[1] + ")\n"
	}
	if strings.Count(values, "\n") < 20 {
		t.Fatalf("too few constants were found: %s", values)
	}
	write(t, filepath.Join(dir, "values.inc"), values)
	must(t, nil, "g++", "-std=c++17", "-fsyntax-only", "-w", "-I"+include[0], "-I"+dir, "testdata/headers.cc")
}

func exports(t *testing.T, library string) []string {
	return strings.Fields(must(t, nil, "nm", "--dynamic", "--defined-only", "--format=just-symbols", library))
}

func TestEveryEntryPointOfTheRealDriverIsWrappedOrClassified(t *testing.T) {
	b := build(t, "")
	must(t, nil, "gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-o", b.path("sweep"), "../gpu/sweep.c", "-ldl")
	ours := exports(t, b.path("libvgpu.so"))
	unwrapped := strings.Fields(regexp.MustCompile(`(?m)^#.*`).ReplaceAllString(read(t, "testdata/unwrapped.txt"), ""))
	suffix := regexp.MustCompile(`(_v\d+)?(_pt[sd][sz])?$`)
	for _, version := range []string{"575.57.08", "595.45.04"} {
		dir := filepath.Join(fetch(t, "cuda-compat-impl="+version), "cuda-compat")
		names := map[string]bool{}
		for _, symbol := range exports(t, filepath.Join(dir, "libcuda.so.1")) {
			family := suffix.ReplaceAllString(symbol, "")
			if slices.Contains(ours, symbol) == slices.Contains(unwrapped, family) {
				t.Errorf("driver %s exports %s: put it in either libvgpu/functions.h or testdata/unwrapped.txt", version, symbol)
			}
			names[symbol], names[family] = true, true
		}
		write(t, b.path("names"), strings.Join(slices.Sorted(maps.Keys(names)), "\n"))
		sweep := func(preload string) string {
			output, _ := run([]string{"LD_LIBRARY_PATH=" + dir, "CUDA_MPS_PIPE_DIRECTORY=" + t.TempDir()}, "sh", "-c", `LD_PRELOAD=$0 "$1" < "$2"`, preload, b.path("sweep"), b.path("names"))
			return strings.TrimSpace(output)
		}
		with, without := sweep(b.path("libvgpu.so")), sweep("")
		t.Logf("driver %s: %s; with no preload: %s", version, with, without)
		count, _, _ := strings.Cut(with, " ")
		if len(count) < 4 || with != count+" wrapped, 0 not wrapped, 0 wrong" || without != "0 wrapped, "+count+" not wrapped, 0 wrong" {
			t.Fail()
		}
	}
}
