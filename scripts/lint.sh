#!/usr/bin/env bash
# Runs every linter, and fails at the end if any of them did. `make lint` calls it; `scripts/deps.sh lint` installs them.
# Usage: scripts/lint.sh OBJECT_DIRECTORY
set -euo pipefail
cd "$(dirname "$0")/.."

read -ra c_flags <<<"${C_FLAGS:?must hold the compiler flags; run make lint}"
readonly tools=build/venv/bin
failed=()

# run_linter 'COMMAND' PATHSPEC...: runs the command on the matching files, committed or not, if there are any.
run_linter() {
    local command file files=()
    read -ra command <<<"$1"
    while IFS= read -r -d '' file; do
        [[ ! -f $file ]] || files+=("$file")
    done < <(git ls-files -z --cached --others --exclude-standard -- "${@:2}")
    ((${#files[@]})) || return 0
    echo "$1 (${#files[@]} files)"
    "${command[@]}" "${files[@]}" || failed+=("${command[0]##*/}")
}

# Runs one process per file in parallel, and removes the line that counts the warnings suppressed in system headers.
run_clang_tidy() {
    printf '%s\0' "$@" | xargs -0 -P "$(nproc)" -I '{}' \
        clang-tidy-22 --quiet --warnings-as-errors='*' '{}' -- "${c_flags[@]}" 2>&1 |
        sed -E '/^[0-9]+ warnings? generated\.$/d'
}

git rev-parse --git-dir >/dev/null # Without a repository there would be no files, and so no findings.
run_linter 'clang-format-22 --dry-run --Werror' '*.c' '*.h'
echo scripts/layers.py
"$tools/python" scripts/layers.py "$1" || failed+=(layers.py)
run_linter run_clang_tidy '*.c'
run_linter shellcheck '*.sh' .ci/run
run_linter "$tools/ruff check --quiet" '*.py'
run_linter "$tools/ruff format --quiet --diff" '*.py'
run_linter "$tools/mypy" '*.py' ':!test/'

if ((${#failed[@]})); then
    echo "Failed: ${failed[*]}" >&2
    exit 1
fi
