"""Checks the layering rules of docs/architecture.md, from the include lines and from the symbols of the object files.

Usage, in the repository's root: layers.py OBJECT_DIRECTORY
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

CLIENTS = ["postgres", "kafka", "registry"]
COMMANDS = ["command/check", "command/verify", "command/replay"]
# A directory may use the listed directories, and everything that they may use.
DIRECT_DEPENDENCIES = {
    "base": [],
    "async": ["base"],
    "net": ["async"],
    "model": ["base"],
    "core": ["model"],
    "pgoutput": ["model"],
    "record/codec": ["model"],
    "record/envelope": ["record/codec"],
    "record/transform": ["record/envelope"],
    "record/converter": ["record/envelope"],
    "record": ["record/transform", "record/converter"],
    **{client: ["net", "pgoutput", "record"] for client in CLIENTS},
    "snapshot": CLIENTS,
    "dead_letter": CLIENTS,
    "checkpoint": CLIENTS,
    "outbox": ["dead_letter"],
    "source": ["snapshot", "checkpoint", "outbox"],
    "metrics": ["source", "core"],
    "config": ["metrics"],
    "pipeline": ["config"],
    "api": ["pipeline"],
    "command": ["pipeline"],
    **{command: ["command"] for command in COMMANDS},
    "cli": ["api", *COMMANDS],
}

PURE_DIRECTORY = re.compile(r"model|core|pgoutput|record(/\w+)?")
IMPURE_BASE_FILES = {"src/base/log.c", "src/base/file.c"}
IMPURE_HEADER = re.compile(r"uv\.h|libpq-fe\.h|librdkafka/.*|curl/.*|microhttpd\.h|unistd\.h|pthread\.h|sys/.*")
# The only functions outside the project that pure code may call. None does I/O or reads a clock.
PURE_EXTERNAL_SYMBOL = re.compile(
    r"(__isoc\d+_)?(mem\w+|str\w+|v?snprintf|sscanf|to(lower|upper)|is\w+|__ctype_\w+|__errno_location)"
    r"|[cm]alloc|realloc|free|qsort(_r)?|bsearch|abort|__assert_fail|__stack_chk_fail|_GLOBAL_OFFSET_TABLE_"
    r"|l?l?abs|fabs|floor|ceil|truncl?|pow|ldexp|frexp|l?l?round|nextafterf?|gmtime_r|timegm|__u?(div|mod|divmod)ti[34]"
    r"|BN_\w+|EVP_\w+|CRYPTO_free|json_(?!load_?f|dump_?f)\w+"
)

# Headers and symbols that only one directory may use.
EXCLUSIVE_HEADERS = {"libpq-fe.h": "postgres", "librdkafka/rdkafka.h": "kafka"}
EXCLUSIVE_SYMBOLS = {
    re.compile(r"PQ\w+"): "postgres",
    re.compile(r"rd_kafka_\w+"): "kafka",
    re.compile(r"uv_queue_work|uv_thread_create\w*|pthread_create|thrd_create"): "async",
    re.compile(r"_?exit|(__)?environ|getenv|stdout|printf|puts|putchar|signal|sigaction|uv_signal_start"): "cli",
}

INCLUDE_LINE = re.compile(r'^#include [<"](.+?)[>"]', re.MULTILINE)


@dataclass
class SourceFile:
    """A .c or .h file. Only a .c file has symbols."""

    path: str
    includes: list[str] = field(default_factory=list)
    defined_symbols: set[str] = field(default_factory=set)
    used_symbols: set[str] = field(default_factory=set)

    @property
    def directory(self) -> str:
        return str(Path(self.path).parent).removeprefix("src/").removeprefix("include/walrelay/")


def get_usable_directories(directory: str) -> set[str]:
    return {directory}.union(*map(get_usable_directories, DIRECT_DEPENDENCIES[directory]))


def check_includes(file: SourceFile) -> Iterator[str]:
    usable_directories = get_usable_directories(file.directory)
    is_pure = PURE_DIRECTORY.fullmatch(file.directory)
    for header in file.includes:
        if header.startswith("../"):
            yield f"{file.path}: includes {header}, a private header of another directory"
        if header.startswith("walrelay/") and SourceFile(f"include/{header}").directory not in usable_directories:
            yield f"{file.path}: {file.directory} may not include {header}"
        if header in EXCLUSIVE_HEADERS and not file.path.startswith(f"src/{EXCLUSIVE_HEADERS[header]}/"):
            yield f"{file.path}: only files in src/{EXCLUSIVE_HEADERS[header]} may include {header}"
        if is_pure and IMPURE_HEADER.fullmatch(header):
            yield f"{file.path}: pure code may not include {header}"


def check_symbols(file: SourceFile, definitions: dict[str, SourceFile]) -> Iterator[str]:
    usable_directories = get_usable_directories(file.directory)
    is_pure = PURE_DIRECTORY.fullmatch(file.directory)
    for symbol in sorted(file.used_symbols):
        definition = definitions.get(symbol)
        if definition and definition.directory not in usable_directories:
            yield f"{file.path}: {file.directory} may not use {symbol} of {definition.path}"
        is_pure_symbol = (
            definition.path not in IMPURE_BASE_FILES if definition else PURE_EXTERNAL_SYMBOL.fullmatch(symbol)
        )
        if is_pure and not is_pure_symbol:
            yield f"{file.path}: pure code may not use {symbol}"
        for pattern, directory in EXCLUSIVE_SYMBOLS.items():
            if pattern.fullmatch(symbol) and file.directory != directory:
                yield f"{file.path}: only {directory} may use {symbol}"


def check_call_cycles(files: list[SourceFile], definitions: dict[str, SourceFile]) -> Iterator[str]:
    callees = {
        file.path: {definitions[symbol].path for symbol in file.used_symbols & definitions.keys()} for file in files
    }
    try:
        TopologicalSorter(callees).prepare()
    except CycleError as error:
        yield f"call cycle between files: {' -> '.join(reversed(error.args[1]))}"


def find_violations(files: list[SourceFile]) -> Iterator[str]:
    definitions = {symbol: file for file in files for symbol in file.defined_symbols}
    for file in files:
        if file.directory not in DIRECT_DEPENDENCIES:
            yield f"{file.path}: directory {file.directory} is missing from DIRECT_DEPENDENCIES"
            continue
        yield from check_includes(file)
        yield from check_symbols(file, definitions)
    yield from check_call_cycles(files, definitions)


def read_source_file(path: Path, object_directory: Path) -> SourceFile:
    file = SourceFile(str(path), INCLUDE_LINE.findall(path.read_text()))
    if path.suffix == ".c":
        command = ["nm", "--extern-only", "--portability", str(object_directory / path.with_suffix(".o"))]
        for line in subprocess.check_output(command, text=True).splitlines():
            symbol, symbol_type = line.split()[:2]
            (file.used_symbols if symbol_type == "U" else file.defined_symbols).add(symbol)
    return file


def main() -> int:
    paths = sorted([*Path("src").rglob("*.[ch]"), *Path("include").rglob("*.h")])
    violations = list(find_violations([read_source_file(path, Path(sys.argv[1])) for path in paths]))
    for violation in violations:
        print(violation, file=sys.stderr)
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())
