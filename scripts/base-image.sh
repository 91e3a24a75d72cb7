#!/usr/bin/env bash
# Usage: base-image.sh TAG PACKAGE...
# Imports an image of Debian's packages and their dependencies, unpacked and no more, so it needs no registry.
set -euo pipefail
tag=$1
shift

if ! command -v mmdebstrap > /dev/null; then
  echo "$0: install mmdebstrap, or give make a BASE image" >&2
  exit 1
fi

# What the packages' own scripts would have done, and their names for whoever scans the image.
# shellcheck disable=SC2016
export FINISH='
  cd "$1"
  mkdir -p etc/ssl/certs var/lib/dpkg/status.d tmp
  chmod 1777 tmp
  cat usr/share/ca-certificates/mozilla/*.crt > etc/ssl/certs/ca-certificates.crt
  printf "%s\n" root:x:0:0::/:/sbin/nologin nonroot:x:65532:65532::/tmp:/sbin/nologin > etc/passwd
  printf "%s\n" root:x:0: nonroot:x:65532: > etc/group
  for package in var/cache/apt/archives/*.deb; do
    dpkg-deb --field "$package" > "var/lib/dpkg/status.d/$(dpkg-deb --field "$package" Package)"
  done
  rm -rf usr/share/man usr/share/locale usr/share/perl usr/lib/*/perl usr/lib/*/libperl* etc/hostname etc/resolv.conf
'

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
# shellcheck disable=SC2016
mmdebstrap --quiet --variant=extract --skip=output/dev --extract-hook='sh -ec "$FINISH" sh "$1"' \
  --include="base-files ca-certificates dash libc6 libgcc-s1 netbase tzdata $*" bookworm "$folder/root.tar"
"${ENGINE:-docker}" import "$folder/root.tar" "$tag" > /dev/null
