# Pushing a tag such as v1.2.3 publishes the image, and a release with the binaries, the chart and
# the plain manifests. It needs the variables REGISTRY, IMAGE (the full repository) and
# REGISTRY_USER, and the secret REGISTRY_TOKEN.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
jobs:
  release:
    runs-on: ubuntu-latest
    env:
      IMAGE: ${{ vars.IMAGE }}
      VERSION: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: azure/setup-helm@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ vars.REGISTRY_USER }}
          password: ${{ secrets.REGISTRY_TOKEN }}
      - run: make test-unit
      - run: make release VERSION="$VERSION" IMAGE="$IMAGE"
      - uses: docker/build-push-action@v6
        with:
          context: .
          file: deploy/Dockerfile
          platforms: linux/amd64,linux/arm64
          build-args: VERSION=${{ env.VERSION }}
          tags: ${{ env.IMAGE }}:${{ env.VERSION }}
          push: true
      - run: gh release create "$VERSION" dist/* --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
