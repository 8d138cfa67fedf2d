#!/usr/bin/env bash
# Finds the programs that the tests need. It says what is missing and how it
# will install it, and then does: with apt-get, Homebrew or micromamba,
# whichever comes first. With -n it stops before installing.
#
# usage: tools.sh [-n] [TOOL...]
set -euo pipefail

tools_dir=$(cd "$(dirname "$0")/.." && pwd)/.tools
PATH=$PATH:$tools_dir/bin:$tools_dir/conda/bin
lint_version=2.12.2

# A dash means that there is no such package.
#   tool       Debian                Homebrew       conda-forge
packages="
    cc         gcc,libc6-dev         -              -
    pkill      procps                -              procps-ng
    redis      redis-server          redis          redis-server
    postgres   postgresql            postgresql@17  postgresql
    mariadb    mariadb-server        mariadb        -
    zookeeper  zookeeper             zookeeper      -
    etcd       etcd-server           etcd           etcd
    prometheus prometheus            prometheus     prometheus
    chromium   chromium              chromium       -
    java       default-jdk-headless  openjdk        openjdk
    maven      maven                 maven          maven
"

on_path() { command -v "$1" >/dev/null; }

exists() {
    for path; do [[ -e $path ]] && return; done
    return 1
}

# The places are those where test/testserver looks.
installed() {
    case $1 in
    redis) on_path redis-server ;;
    postgres) on_path postgres || exists /usr/lib/postgresql/*/bin/postgres {/opt/homebrew,/usr/local}/opt/postgresql*/bin/postgres ;;
    mariadb) on_path mariadb-install-db && { on_path mariadbd || exists /usr/sbin/mariadbd; } ;;
    zookeeper) exists "${ZOOKEEPER_HOME:-}" /usr/share/java/zookeeper.jar {/opt/homebrew,/usr/local,/home/linuxbrew/.linuxbrew}/opt/zookeeper ;;
    prometheus) on_path prometheus && on_path promtool ;;
    chromium) on_path "${LOCKGEN_CHROMIUM:-chromium}" ;;
    java) javac -version &>/dev/null ;;
    maven) on_path mvn ;;
    golangci-lint) golangci-lint help formatters &>/dev/null ;; # version 1 has none
    *) on_path "$1" ;;
    esac
}

run() {
    echo "+ $*"
    $dry_run || "$@"
}

as_root() {
    if [[ $EUID == 0 ]]; then run "$@"; else run sudo "$@"; fi
}

install_packages() {
    case $manager in
    apt-get)
        echo "Debian also starts a server that it installs. The tests start their own, so you may disable those services."
        as_root apt-get update -qq
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
        ;;
    brew) run brew install "$@" ;;
    micromamba)
        local verb=create
        [[ -d $tools_dir/conda ]] && verb=install
        run micromamba "$verb" -y -q -p "$tools_dir/conda" -c conda-forge "$@"
        ;;
    esac
}

# Debian has no golangci-lint, and compiling it takes minutes.
install_linter() {
    if on_path micromamba; then
        manager=micromamba install_packages "golangci-lint=$lint_version"
    elif on_path brew; then
        run brew install golangci-lint
    else
        run env GOBIN="$tools_dir/bin" go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$lint_version"
    fi
}

dry_run=false
if [[ ${1:-} == -n ]]; then
    dry_run=true
    shift
fi

manager=none column=1
for candidate in apt-get brew micromamba; do
    column=$((column + 1))
    if on_path $candidate; then
        manager=$candidate
        break
    fi
done

missing='' wanted='' by_hand=''
for tool in ${*:-$(awk '{print $1}' <<<"$packages") golangci-lint}; do
    installed "$tool" && continue
    missing+=" $tool"
    [[ $tool == golangci-lint ]] && continue
    package=$(awk -v tool="$tool" -v column=$column '$1 == tool {print $column}' <<<"$packages")
    if [[ $manager == none || $package == - ]]; then
        by_hand+=" $tool"
    else
        wanted+=" ${package//,/ }"
    fi
done

[[ -z $missing ]] && exit
echo "Missing:$missing"
if [[ -n $by_hand ]]; then
    echo "No package manager here offers:$by_hand. Install those yourself, or run \"go test ./...\", which skips what needs them." >&2
    exit 1
fi
# shellcheck disable=SC2086 # a list of words
[[ -z $wanted ]] || install_packages $wanted
[[ $missing != *golangci-lint* ]] || install_linter
