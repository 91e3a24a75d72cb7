#!/usr/bin/env bash
# Usage: dist.sh FOLDER BINARY IMAGE
# Writes the files of a release into a new folder. `make dist` runs it with the lab's helm on PATH.
set -euo pipefail
out=$1 binary=$2 image=$3 root=$(dirname "$0")/..

read -r _ version _ < <("$binary" --version)
name=tfbridge-$version-linux-$(uname -m)
staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
mkdir "$out"

install -D "$binary" "$staging/$name/tfbridge"
cp "$root/README.md" "$root/CHANGELOG.md" "$staging/$name"
mkdir "$staging/$name/completions"
"$binary" completions bash > "$staging/$name/completions/tfbridge.bash"
"$binary" completions fish > "$staging/$name/completions/tfbridge.fish"
"$binary" completions zsh > "$staging/$name/completions/_tfbridge"
tar --create --gzip --sort=name --owner=0 --group=0 --numeric-owner --file="$out/$name.tar.gz" -C "$staging" "$name"

helm package "$root/deploy/chart" --destination "$out" > /dev/null
cp "$root/deploy/manifests.yaml" "$out/tfbridge-$version-manifests.yaml"
"${ENGINE:-docker}" save "$image" | gzip > "$out/$name-image.tar.gz"

cd "$out"
sha256sum -- * | tee "$staging/SHA256SUMS"
mv "$staging/SHA256SUMS" .
