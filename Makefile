VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
# go-nvml's header has hundreds of deprecation warnings.
export CGO_CFLAGS ?= -O2 -g -Wno-deprecated-declarations

# The CDI hook runs on the nodes, whose glibc may be older than the builder's.
ifneq ($(shell $(CC) -print-file-name=libc.a),libc.a)
STATIC := -linkmode external -extldflags "-static -Wl,--no-warnings"
endif

.PHONY: help build programs demo test test-unit test-limiter test-cluster test-e2e test-gpu gpu-kit lint bench bench-node bench-packing release clean

help: ## List the targets
	@awk -F':.*## ' '/^[a-z0-9-]+:.*## /{printf "  make %-14s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: programs bin/probe bin/busybox ## Build bin/gpuslice, bin/lab and what they need
	@$(MAKE) -s -C test/driver
	go build -o bin/lab ./test/lab

programs: ## Build only what goes in the image
	go build -ldflags '-s -w -X main.version=$(VERSION)' -o bin/gpuslice ./cmd/gpuslice
	go build -ldflags '-s -w $(STATIC)' -o bin/nvidia-cdi-hook github.com/NVIDIA/nvidia-container-toolkit/cmd/nvidia-cdi-hook
	@$(MAKE) -s -C libvgpu

bin/probe: test/probe/probe.c libvgpu/driver.h libvgpu/functions.h
	@mkdir -p bin
	$(CC) -O2 -Wall -Wextra -Werror -o $@ $< -ldl

bin/busybox:
	@mkdir -p bin && sh test/probe/get-busybox.sh bin

demo: build ## Share simulated GPUs in a real one-node cluster (asks for sudo)
	@bin/lab run -- sh test/demo.sh

test: test-unit test-limiter test-cluster test-e2e ## Run all four kinds of test (asks for sudo)

test-unit: ## Run the unit tests with the race detector
	go test -race ./...

test-limiter: ## Test libvgpu.so, under the sanitizers and against NVIDIA's files
	go test -count=1 -tags limiter ./test/limiter

test-cluster: build ## Test the scheduler on a real API server with fake nodes
	go test -count=1 -timeout 30m -tags cluster ./test/cluster

test-e2e: build ## Test everything together on the lab (asks for sudo)
	go test -count=1 -timeout 40m -tags e2e -exec '$(CURDIR)/bin/lab run --' ./test/e2e

gpu-kit: programs bin/probe ## Build bin/gpu-kit, a folder to carry to a machine with a GPU
	rm -rf bin/gpu-kit && mkdir bin/gpu-kit
	$(CC) -O2 -Wall -Wextra -Werror -o bin/gpu-kit/hardware test/gpu/hardware.c -ldl
	$(CC) -O2 -Wall -Wextra -Werror -o bin/gpu-kit/sweep test/gpu/sweep.c -ldl
	go test -c -tags gpu -o bin/gpu-kit/node.test ./nri-plugin/internal/driver
	cp bin/libvgpu.so bin/probe libvgpu/functions.h test/gpu/run.sh test/gpu/torch_checks.py bin/gpu-kit/

test-gpu: gpu-kit ## Run the hardware checks on this machine's GPU
	sh bin/gpu-kit/run.sh

lint: ## Run go vet, golangci-lint and clang-tidy
	go vet -tags e2e,cluster,limiter,gpu ./...
	CGO_ENABLED=0 GOOS=darwin go vet ./cmd/...
	golangci-lint run
	clang-tidy --quiet $$(git ls-files '*.c') -- -std=gnu11 -DDRIVER_VERSION='"0"'

bench: build ## Compare the scheduler with kube-scheduler and bare Bindings
	go test -tags cluster -timeout 60m -run '^$$' -bench . -benchtime 1x ./test/cluster
	go test -run '^$$' -bench . ./scheduler

bench-node: ## Measure the NRI hooks and the limiter
	go test -run '^$$' -bench . -benchtime 3000x ./nri-plugin
	go test -tags limiter -run '^$$' -bench . -benchtime 1x ./test/limiter

bench-packing: programs ## Compare the policies on Alibaba's trace: make bench-packing TRACE=dir
	@test -n "$(TRACE)" || { echo "pass the trace's directory, as in: make bench-packing TRACE=dir"; exit 1; }
	go run ./test/packing -gpuslice bin/gpuslice -trace '$(TRACE)' $(if $(CHART),-chart '$(CHART)')

release: ## Build the binaries, chart and manifests in dist: make release VERSION=v1.2.3 IMAGE=repository
	sh deploy/release.sh '$(VERSION)' '$(or $(IMAGE),gpuslice)'

clean: ## Remove what was built
	rm -rf bin dist
