#!/usr/bin/env bash
# Runs the end-to-end tests on other PostgreSQL versions and with a current librdkafka, from conda-forge, and on Kafka 3.
# Usage: scripts/matrix.sh [14] [16] [17] [18] [librdkafka] [kafka3]    With no argument, all of them.
# MATRIX_CACHE names the directory that they are installed in. PYTEST_ADDOPTS reaches pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

# Not under the home directory: root's tests run PostgreSQL as the postgres user, who must be able to read it.
readonly cache=${MATRIX_CACHE:-/var/tmp/walrelay-matrix-$EUID}
readonly build=${BUILD:-build}
results=()
status=0

fail() {
    echo "$*" >&2
    exit 2
}

# install_package NAME SPEC: installs a package into $cache/NAME, unless an earlier run finished doing so.
install_package() {
    [[ ! -e $cache/$1/.complete ]] || return 0
    command -v micromamba >/dev/null ||
        fail "micromamba is needed to install $2 from conda-forge. Install it and put it on PATH: see mamba.readthedocs.io."
    echo "Installing $2 into $cache/$1"
    rm -rf "${cache:?}/$1"
    (umask 022 && micromamba create --quiet --yes --prefix "$cache/$1" --override-channels --channel conda-forge "$2")
    touch "$cache/$1/.complete"
}

# The error for an unknown Kafka property names the version of the loaded librdkafka.
get_librdkafka_version() {
    { "$1" run --brokers 127.0.0.1:1 -X no.such.property=1 2>&1 || true; } | grep -o 'librdkafka [0-9][0-9.]*[0-9]'
}

# run_tests PROGRAM MARKERS: on the PostgreSQL that PG_BIN names, or else on the system's.
run_tests() {
    local postgres kafka librdkafka outcome=passed
    kafka=$(PYTHONPATH=test/e2e build/venv/bin/python -c 'from harness.jars import KAFKA_VERSION; print(KAFKA_VERSION)')
    postgres=$(PYTHONPATH=test/e2e build/venv/bin/python -c 'from harness.postgres import get_version; print(get_version())')
    librdkafka=$(get_librdkafka_version "$1") || fail "$1 does not run, or does not name its librdkafka."
    echo "== PostgreSQL $postgres, Kafka $kafka, $librdkafka"
    WALRELAY=$1 build/venv/bin/pytest test/e2e -m "$2" || outcome=FAILED status=1
    results+=("$(printf '%-18s %-13s %-19s %s' "PostgreSQL $postgres" "Kafka $kafka" "$librdkafka" "$outcome")")
}

test_postgres() {
    install_package "postgresql-$1" "postgresql=$1"
    make BUILD="$build"
    PG_BIN=$cache/postgresql-$1/bin run_tests "$build/walrelay" 'not slow or all_postgres_versions'
}

test_current_librdkafka() {
    local libraries=$cache/librdkafka/lib
    install_package librdkafka librdkafka
    # DT_RPATH, unlike DT_RUNPATH, also applies to libpq, which would otherwise load a second, older OpenSSL.
    PKG_CONFIG_PATH=$libraries/pkgconfig make BUILD="$build/current-librdkafka" \
        LDFLAGS="-Wl,--disable-new-dtags,-rpath,$libraries"
    run_tests "$build/current-librdkafka/walrelay" 'not slow'
}

test_kafka_3() {
    make BUILD="$build"
    KAFKA_VERSION=3.9.1 run_tests "$build/walrelay" 'not slow'
}

(($#)) || set -- 14 16 17 18 librdkafka kafka3
[[ -x build/venv/bin/pytest ]] || fail "The test tools are missing. Run: scripts/deps.sh test"
(umask 022 && mkdir -p "$cache")
[[ -O $cache ]] || fail "$cache belongs to another user. Name a directory of your own with MATRIX_CACHE."

for entry; do
    case $entry in
    1[4-9]) test_postgres "$entry" ;;
    librdkafka) test_current_librdkafka ;;
    kafka3) test_kafka_3 ;;
    *) fail "\"$entry\" is not a PostgreSQL version from 14, librdkafka or kafka3." ;;
    esac
done

echo
printf '%s\n' "${results[@]}"
exit "$status"
