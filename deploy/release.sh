#!/bin/sh
# Usage: release.sh VERSION IMAGE
# Fills dist/ with all of a release but its image. The binaries are for workstations, and have no NVML.
set -eu
version=$1 image=$2
rm -rf dist && mkdir dist
for platform in ${PLATFORMS:-linux-amd64 linux-arm64 darwin-amd64 darwin-arm64}; do
	CGO_ENABLED=0 GOOS=${platform%-*} GOARCH=${platform#*-} \
		go build -trimpath -ldflags "-s -w -X main.version=$version" -o "dist/gpuslice-$platform" ./cmd/gpuslice
done
cp -R deploy/chart dist/chart
sed -i "s|^  repository: .*|  repository: $image|" dist/chart/values.yaml
helm package dist/chart --version "${version#v}" --app-version "$version" --destination dist
rm -r dist/chart
set -- --set-string "image.repository=$image,image.tag=$version"
sh deploy/manifest.sh "$@" >dist/gpuslice.yaml
sh deploy/manifest.sh "$@" --set admission.mutate=true >dist/gpuslice-with-routing.yaml
(cd dist && sha256sum -- * >SHA256SUMS)
