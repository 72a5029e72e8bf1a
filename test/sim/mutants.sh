#!/usr/bin/env bash
# Applies each mutation of mutants.list to a copy of the sources, and requires the tests to detect it.
# Usage: mutants.sh SCRATCH_DIRECTORY [NAME]
set -euo pipefail
cd "$(dirname "$0")/../.."

mkdir -p "${1:?usage: mutants.sh SCRATCH_DIRECTORY [NAME]}"
scratch_directory=$(realpath "$1")
readonly scratch_directory selected_name=${2:-} seed_count=100000
readonly tree=$scratch_directory/tree log=$scratch_directory/log
mutant_count=0

exit_with_error() {
    echo "mutants: $*" >&2
    exit 1
}

# Assertions are disabled, so that only the checkers can detect a mutation.
build_target() {
    make -s -C "$tree" BUILD=build SANITIZE= CFLAGS='-O1 -DNDEBUG -w' "$@" >"$log" 2>&1 ||
        exit_with_error "cannot build: $(cat "$log")"
}

apply_mutation() {
    local name=$1 file=$2 old=$3 new=$4 text
    text=$(<"$tree/$file")
    [[ $text == *"$old"* && $text != *"$old"*"$old"* ]] ||
        exit_with_error "$name: $file must contain this text exactly once: $old"
    cp "$tree/$file" "$scratch_directory/original"
    printf '%s\n' "${text/"$old"/"$new"}" >"$tree/$file"
}

expect_violation() {
    local name=$1 violation=$2 first_match
    build_target build/sim
    "$tree/build/sim" "$seed_count" >"$log" 2>&1 || true
    grep -q '^seed ' "$log" || exit_with_error "$name: the simulator found no violation"
    # A mutation can violate several invariants, and the seed determines which is violated first.
    first_match=$(grep -m 1 -E "^seed [0-9]+: ($violation): " "$log") ||
        exit_with_error "$name: expected \"$violation\", got: $(cat "$log")"
    echo "$name: simulator: $first_match"
}

expect_lost_events() {
    local name=$1 test=$2 failure
    build_target build/walrelay
    WALRELAY=$tree/build/walrelay build/venv/bin/pytest -n 0 "test/e2e/delivery/test_confirmation.py::$test" >"$log" 2>&1 || true
    failure=$(grep -m 1 -oE 'AssertionError: [0-9]+ lost.*' "$log") ||
        exit_with_error "$name: $test found no lost event: $(cat "$log")"
    echo "$name: real servers: ${failure#*: }"
}

test_mutant() {
    local name=$1 violation=$2 file=$3 old=$4 new=$5 test=${6:-}
    [[ -z $selected_name || $selected_name == "$name" ]] || return 0
    apply_mutation "$name" "$file" "$old" "$new"
    expect_violation "$name" "$violation"
    [[ -z $test ]] || expect_lost_events "$name" "$test"
    cp "$scratch_directory/original" "$tree/$file"
    mutant_count=$((mutant_count + 1))
}

rm -rf "$tree"
mkdir "$tree"
cp -r --parents Makefile scripts include src test/sim test/unit/support "$tree"
build_target build/sim
"$tree/build/sim" "$seed_count" >"$log" 2>&1 || exit_with_error "the simulator fails without a mutation: $(cat "$log")"

# shellcheck source=/dev/null
source test/sim/mutants.list
((mutant_count)) || exit_with_error "no mutant is named $selected_name"
echo "$mutant_count mutants, all detected"
