#!/usr/bin/env bash
# Installs what walrelay needs on Debian 12 or later. Run it as root or with sudo rights.
# Usage: scripts/deps.sh [demo] [test] [lint]    With no argument, only what the build needs.
# `test` and `lint` require Python 3.15 on PATH, and `test` also Java 25 and Maven 3.10. Debian does not package those.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly venv=build/venv
readonly cluster_config=/etc/postgresql-common/createcluster.d/walrelay-deps.conf

run_as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

run_apt_get() {
    run_as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@"
}

is_installed() {
    dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed
}

# The demo and the tests start servers of their own, so the packages need not leave any running.
disable_system_cluster() {
    run_as_root mkdir -p "$(dirname "$cluster_config")"
    trap 'run_as_root rm -f "$cluster_config"' EXIT
    echo 'create_main_cluster = false' | run_as_root tee "$cluster_config" >/dev/null
}

disable_system_pgbouncer() {
    if [[ -d /run/systemd/system ]]; then
        run_as_root systemctl --quiet disable --now pgbouncer
    else
        run_as_root invoke-rc.d --quiet pgbouncer stop
        run_as_root update-rc.d pgbouncer disable
    fi
}

install_packages() {
    local package missing=()
    for package; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    echo "Installing ${missing[*]}"
    [[ " ${missing[*]} " != *" postgresql "* ]] || disable_system_cluster
    run_apt_get update
    run_apt_get install -y --no-install-recommends "${missing[@]}"
    [[ " ${missing[*]} " != *" pgbouncer "* ]] || disable_system_pgbouncer
}

# Debian 12 and 13 have no GCC 16, but they have clang 22.
install_compiler() {
    ! scripts/find_compiler.sh >/dev/null 2>&1 || return 0
    run_apt_get update
    if apt-cache show gcc-16 2>/dev/null | grep -q '^Filename:'; then
        install_packages gcc-16
    else
        install_packages clang-22 llvm-22-linker-tools libclang-rt-22-dev
    fi
}

# require_version NAME MINIMUM_VERSION COMMAND...: the first number that COMMAND prints is the installed version.
require_version() {
    local version
    version=$("${@:3}" 2>/dev/null | grep -oE '[0-9]+(\.[0-9]+)*' | sed -n 1p) || version=
    if [[ -z $version ]] || ! printf '%s\n' "$2" "$version" | sort --check=quiet --version-sort; then
        echo "$1 $2 or later is required, but '$3' on PATH is ${version:-missing}. Install it and run this again." >&2
        exit 1
    fi
}

# A copy of the file inside the environment records what was installed.
install_requirements() {
    local installed=$venv/${1##*/}
    cmp -s "$1" "$installed" && return
    echo "Installing $1 into $venv"
    [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$1"
    cp "$1" "$installed"
}

packages=(build-essential pkg-config libpq-dev librdkafka-dev libuv1-dev libjansson-dev libssl-dev uthash-dev
    libpcre2-dev libyaml-dev libmicrohttpd-dev libcurl4-openssl-dev libmimalloc-dev)
requirements=()
for group; do
    case $group in
    demo)
        packages+=(postgresql kcat)
        ;;
    test)
        require_version Python 3.15 python3 --version
        require_version Java 25 java --version
        require_version Maven 3.10 mvn --batch-mode --version
        packages+=(libcmocka-dev postgresql pgbouncer openssl ca-certificates git)
        requirements+=(test/requirements.txt)
        ;;
    lint)
        require_version Python 3.15 python3 --version
        packages+=(libcmocka-dev clang-22 clang-format-22 clang-tidy-22 libclang-rt-22-dev shellcheck git ca-certificates)
        requirements+=(test/requirements-lint.txt)
        ;;
    *)
        echo "Usage: $0 [demo] [test] [lint]" >&2
        exit 2
        ;;
    esac
done

install_packages "${packages[@]}"
install_compiler
for file in "${requirements[@]}"; do
    install_requirements "$file"
done
[[ " $* " != *" test "* ]] || "$venv/bin/python" test/e2e/harness/jars.py
