#!/usr/bin/env bash
# Builds an archive of the slmq command for each platform, and their checksums.
# VERSION, PLATFORMS and DIST replace the defaults.
set -euo pipefail
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo devel)}
dist=${DIST:-dist}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$dist"

for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}; do
	name=slmq-$version-${platform/\//-}
	mkdir "$work/$name"
	CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} go build -trimpath \
		-ldflags "-s -w -X github.com/slmq/go-slmq/cli.version=$version" -o "$work/$name/slmq" ./cmd/slmq
	cp -R README.md LICENSE CHANGELOG.md docs "$work/$name"
	tar -czf "$dist/$name.tar.gz" -C "$work" "$name"
	echo "$dist/$name.tar.gz"
done
(cd "$dist" && shasum -a 256 slmq-"$version"-*.tar.gz >SHA256SUMS)
