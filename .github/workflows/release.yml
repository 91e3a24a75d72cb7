name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  publish:
    needs: ci
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    env:
      TAG: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: make dist
      - name: Check that the tag names this version, and take its notes
        run: |
          test -f "dist/tfbridge-${TAG#v}.tgz"
          awk -v heading="## ${TAG#v}" '/^## / { wanted = $0 == heading; next } wanted' CHANGELOG.md > notes.md
          test -s notes.md
      - name: Publish the image, the chart and the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker tag "localhost/tfbridge:${TAG#v}" "$image:${TAG#v}"
          docker push "$image:${TAG#v}"
          "$(python3 scripts/lab.py path)/env/bin/helm" push "dist/tfbridge-${TAG#v}.tgz" "oci://$image/charts"
          gh release create "$TAG" --verify-tag --notes-file notes.md dist/*
