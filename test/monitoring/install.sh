#!/usr/bin/env bash
# Installs what `make monitoring-test` needs and does not find. Run it as root or with sudo rights.
set -euo pipefail
cd "$(dirname "$0")/../.."

readonly tools=$PWD/build/monitoring
PATH=$tools/bin:$PATH

is_missing() {
    ! command -v "$1" >/dev/null
}

run_apt_get() {
    local sudo=()
    ((EUID == 0)) || sudo=(sudo)
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@"
}

# conda-forge's Prometheus comes without promtool. Debian's package is only unpacked, since it would start a server.
unpack_promtool() (
    package=prometheus
    ! apt-cache show promtool 2>/dev/null | grep -q '^Filename:' || package=promtool
    work_directory=$(mktemp -d)
    trap 'rm -rf "$work_directory"' EXIT
    cd "$work_directory"
    apt-get -qq download "$package"
    dpkg-deb --extract ./*.deb .
    install -D usr/bin/promtool "$tools/bin/promtool"
)

if is_missing prometheus; then
    if is_missing micromamba; then
        echo "Install Prometheus, or micromamba so that it can be fetched from conda-forge." >&2
        exit 1
    fi
    micromamba create --quiet --yes --prefix "$tools" --channel conda-forge prometheus
fi
if is_missing promtool || is_missing chromedriver; then run_apt_get update; fi
if is_missing promtool; then unpack_promtool; fi
if is_missing chromedriver; then run_apt_get install -y --no-install-recommends chromium chromium-driver fonts-dejavu-core; fi
