# Publishes a tag's binaries, images and chart. It needs the repository's variables REGISTRY, a host with a path, and
# REGISTRY_USER, and the secret REGISTRY_PASSWORD.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  archive:
    needs: test
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
      - name: The tag names the version of the code and of the chart
        run: |
          test "v$(cargo pkgid tailgate | sed 's/.*[#@]//')" = "$GITHUB_REF_NAME"
          grep --line-regexp "version: ${GITHUB_REF_NAME#v}" deploy/chart/Chart.yaml
      - run: scripts/release dist
      - uses: actions/upload-artifact@v4
        with: {name: archive, path: dist}

  publish:
    needs: archive
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v4
      - name: Log in
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
      - name: Images
        run: |
          docker build --push -f deploy/server.Containerfile -t "$REGISTRY/tailgate:${GITHUB_REF_NAME#v}" .
          docker build --push -f deploy/profiler.Containerfile -t "$REGISTRY/tailgate-profiler:${GITHUB_REF_NAME#v}" .
      - name: Chart
        run: |
          helm package deploy/chart --destination chart
          helm push chart/*.tgz "oci://$REGISTRY/charts"
      - uses: actions/download-artifact@v4
        with: {name: archive, path: dist}
      - name: Release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          awk -v heading="## ${GITHUB_REF_NAME#v}" '/^## / { shown = $0 == heading; next } shown' CHANGELOG.md >notes.md
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file notes.md dist/* chart/*
