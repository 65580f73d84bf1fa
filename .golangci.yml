version: "2"
run:
  build-tags: [e2e, cluster, limiter, gpu]
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gochecknoglobals, misspell, nolintlint, unconvert, unparam]
  settings:
    staticcheck:
      dot-import-whitelist: [github.com/gpuslice/gpuslice/internal/fixture]
    depguard:
      rules:
        pure:
          files: ["**/api/*.go", "**/scheduler/internal/**", "!$test"]
          deny:
            - {pkg: k8s.io/client-go, desc: these packages do no I/O}
            - {pkg: os, desc: these packages do no I/O}
        scheduler:
          files: ["**/scheduler/**"]
          deny:
            - {pkg: github.com/gpuslice/gpuslice/nri-plugin, desc: the daemons never import each other}
        plugin:
          files: ["**/nri-plugin/**", "**/cdi/*.go", "**/libvgpu-config/*.go"]
          deny:
            - {pkg: github.com/gpuslice/gpuslice/scheduler, desc: the daemons never import each other}
        product:
          files: ["!$test"]
          deny:
            - {pkg: github.com/gpuslice/gpuslice/internal/fixture, desc: it is for tests}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
