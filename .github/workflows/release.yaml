# A tag such as v0.1.0 publishes the images and the chart under the repository owner's packages,
# and the command line as a release.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  GH_TOKEN: ${{ github.token }}

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, arch: amd64 }
          - { runner: ubuntu-24.04-arm, arch: arm64 }
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is the version
        run: grep -x "appVersion. ${GITHUB_REF_NAME#v}" infra/helm/stanch/Chart.yaml
      - name: Build and push the images
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          for name in stanch-forwarder stanch; do
            image="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/$name:${GITHUB_REF_NAME#v}-$ARCH"
            docker build --file infra/docker/Dockerfile --target "$name" --tag "$image" \
              --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
            docker run --rm "$image" --version
            docker push "$image"
          done
          docker cp "$(docker create "$image"):/usr/local/bin/stanch" .
          ln -s stanch kubectl-stanch
          tar -czf "stanch-linux-$ARCH.tar.gz" stanch kubectl-stanch LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: stanch-linux-*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Publish the images, the chart and the release
        run: |
          export REGISTRY="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}"
          version="${GITHUB_REF_NAME#v}"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          for name in stanch stanch-forwarder; do
            docker buildx imagetools create --tag "$REGISTRY/$name:$version" "$REGISTRY/$name:$version"-{amd64,arm64}
          done
          python3 infra/sandbox/tools.py render
          yq --inplace '.image.registry = strenv(REGISTRY)' infra/helm/stanch/values.yaml
          .tools/bin/helm package infra/helm/stanch --destination dist
          .tools/bin/helm push "dist/stanch-$version.tgz" "oci://$REGISTRY/charts"
          (cd dist && sha256sum -- * > ../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/* SHA256SUMS
