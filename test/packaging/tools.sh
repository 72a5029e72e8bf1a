#!/usr/bin/env bash
# Installs what the packaging tests need and the machine lacks, after `scripts/deps.sh test`.
# Usage: test/packaging/tools.sh [image]
set -euo pipefail
cd "$(dirname "$0")/../.."

readonly prefix=$PWD/build/packaging
PATH=$prefix/bin:$PATH:/usr/sbin

# list_missing_packages PROGRAM:PACKAGE...
list_missing_packages() {
    local pair
    for pair; do
        command -v "${pair%:*}" >/dev/null || echo "${pair#*:}"
    done
}

if [[ ${1-} == image ]]; then
    mapfile -t debian_packages < <(list_missing_packages buildah:buildah debootstrap:debootstrap)
    conda_packages=()
else
    mapfile -t debian_packages < <(list_missing_packages git:git man:man-db zsh:zsh fish:fish systemd-analyze:systemd lintian:lintian)
    mapfile -t conda_packages < <(list_missing_packages helm:kubernetes-helm docker-compose:docker-compose)
fi

if ((${#debian_packages[@]})); then
    as_root=()
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get -qq update
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${debian_packages[@]}"
fi

if ((${#conda_packages[@]})); then
    if ! command -v micromamba >/dev/null; then
        echo "Install ${conda_packages[*]}, or micromamba so that this script can take them from conda-forge." >&2
        exit 1
    fi
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "${conda_packages[@]}"
fi
