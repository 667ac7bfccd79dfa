#!/bin/sh
# Installs what the tests and the linter need and this machine lacks.
#
# Servers, PHP, Python, Node and a browser come from apt or Homebrew. moto and
# golangci-lint are pinned, so they go into .tools/, with their executables
# linked in .tools/bin.
# The exit status is 1 if something is still missing at the end.
set -u

moto_version=5.1.22
lint_version=2.12.2
release=6eda182

root=$(cd "$(dirname "$0")/.." && pwd)
tools=$root/.tools
mkdir -p "$tools/bin" || exit 1
PATH=$tools/bin:$PATH:/usr/sbin
status=0

have() { command -v "$1" >/dev/null 2>&1; }

# need PROGRAM ADVICE reports a program that could not be installed.
need() {
	if ! have "$1"; then
		echo "install-tools: cannot install $1: $2" >&2
		status=1
	fi
}

as_root() {
	if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

# system_package DEBIAN_PACKAGE HOMEBREW_PACKAGE
apt_updated=
system_package() {
	echo "install-tools: installing $1"
	if have apt-get; then
		[ -n "$apt_updated" ] || as_root apt-get update -qq
		apt_updated=yes
		as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$1"
	elif have brew; then
		brew install "$2"
	fi
}

# system PROGRAM DEBIAN_PACKAGE HOMEBREW_PACKAGE
system() {
	have "$1" && return
	system_package "$2" "$3"
	need "$1" "install it with this system's package manager (Debian: $2, Homebrew: $3)"
}

# Debian and Homebrew keep PostgreSQL's programs off the PATH.
link_postgres() {
	have postgres && return
	for bin in /usr/lib/postgresql/1[5-9]/bin /opt/homebrew/opt/postgresql@1[5-9]/bin /usr/local/opt/postgresql@1[5-9]/bin; do
		[ -x "$bin/postgres" ] && ln -sf "$bin/postgres" "$tools/bin/"
	done
	have postgres
}

# link PACKAGE PROGRAM
link() { ln -sf "../$1/bin/$2" "$tools/bin/$2"; }

# from_conda PACKAGE VERSION PROGRAM
from_conda() {
	have micromamba || return
	echo "install-tools: installing $1 $2 from conda-forge"
	rm -rf "${tools:?}/$1"
	micromamba create -y -q -p "$tools/$1" --override-channels -c conda-forge "$1=$2" && link "$1" "$3"
}

moto_from_pip() {
	have python3 || return
	echo "install-tools: installing moto $moto_version in a Python venv"
	python3 -m venv --clear "$tools/moto" &&
		"$tools/moto/bin/pip" install -q "moto[sqs]==$moto_version" flask flask-cors &&
		link moto moto_server
}

# The campaign of the last release, whose workers and producers are upgraded in today's.
build_release() {
	echo "install-tools: building the campaign of commit $release"
	source=$(mktemp -d) || return
	git -C "$root" archive "$release" | tar -x -C "$source" &&
		(cd "$source" && go test -c -vet=off -o "$tools/bin/chaos-$release" ./internal/chaos)
	rm -rf "$source"
}

system beanstalkd beanstalkd beanstalkd
system redis-server redis-server redis
system pgbouncer pgbouncer pgbouncer
[ ! -x /usr/sbin/pgbouncer ] || ln -sf /usr/sbin/pgbouncer "$tools/bin/" # not every user has that directory on the PATH
link_postgres || { system_package postgresql postgresql@17 && link_postgres; }
need postgres "install PostgreSQL 15 or later, and put its programs on the PATH (Debian: postgresql, Homebrew: postgresql@17)"
system php php-cli php
system python3 python3 python3
system node nodejs node

# Chromium's headless shell draws no toolbar, and so takes much less time than the whole browser. Debian has it.
shell=/usr/lib/chromium/chromium-headless-shell
if [ ! -x "$shell" ] && apt-cache show chromium-headless-shell >/dev/null 2>&1; then
	system_package chromium-headless-shell chromium
fi
[ ! -x "$shell" ] || ln -sf "$shell" "$tools/bin/chromium"
system chromium chromium chromium

# If a pinned version cannot be had, one on the PATH serves.
[ -x "$tools/bin/moto_server" ] || from_conda moto "$moto_version" moto_server || moto_from_pip
need moto_server "it takes micromamba, or python3 with its venv module (Debian: python3-venv), and access to their packages"

[ -x "$tools/bin/golangci-lint" ] || from_conda golangci-lint "$lint_version" golangci-lint
need golangci-lint "install micromamba, or put golangci-lint $lint_version on the PATH"

# A shallow clone or an archive lacks the commit, and skips the tests of an upgrade.
if git -C "$root" cat-file -e "$release" 2>/dev/null; then
	have "chaos-$release" || build_release
	need "chaos-$release" "it takes Go, and access to the modules of that commit"
fi

exit $status
