#!/usr/bin/env bash
# Prints the name of a compiler that can build walrelay: GCC 16 or later, or else clang 22. Fails when there is none.
set -euo pipefail

for compiler in gcc gcc-16; do
    if version=$("$compiler" -dumpversion 2>/dev/null) && ((${version%%.*} >= 16)); then
        echo "$compiler"
        exit 0
    fi
done
if command -v clang-22 >/dev/null; then
    echo clang-22
    exit 0
fi
echo "walrelay requires GCC 16 or clang 22, and neither is on PATH. Run 'make deps', or set CC." >&2
exit 1
