#!/usr/bin/env bash
# Usage: image.sh TAG BINARY
# Builds deploy/Containerfile around a binary and the checkout's plugins/. Without $BASE, it assembles a base.
set -euo pipefail
tag=$1 binary=$2 root=$(dirname "$0")/.. engine=${ENGINE:-docker}

context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT
if [[ -z ${BASE:-} ]]; then
  BASE=$tag-base
  "$root/scripts/base-image.sh" "$BASE" git
  trap 'rm -rf "$context"; "$engine" rmi "$BASE" > /dev/null' EXIT
fi
install -m 755 "$binary" "$context/tfbridge"
install -d "$context/plugins"
if [[ -d $root/plugins ]]; then
  cp -RL "$root/plugins/." "$context/plugins"
  chmod -R a+rX "$context/plugins"
fi
cp "$root/deploy/Containerfile" "$context"

"$engine" build --quiet --network=none --file="$context/Containerfile" --tag="$tag" \
  --build-arg=BASE="$BASE" --build-arg=BUILDER="${BUILDER:-$BASE}" "$context" > /dev/null
"$engine" image prune --force --filter=label=dev.tfbridge.stage=build > /dev/null
echo "Built $tag"
