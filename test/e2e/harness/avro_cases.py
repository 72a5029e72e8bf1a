"""Random Avro schemas, each with a generator of valid payloads, their decoded values, and invalid payloads."""

import base64
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from json import dumps
from random import Random
from typing import Any
from uuid import UUID

NO_DEFAULT = object()
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass
class Sample:
    json: str
    value: Any  # as fastavro reads it
    faults: list[tuple[str, str]] = field(
        default_factory=list
    )  # (invalid JSON, the expected error text after the path)
    default: Any = NO_DEFAULT  # the value in the syntax of a schema default


@dataclass
class SchemaCase:
    schema: Any
    kinds: set[str]  # of JSON; disjoint among a union's branches, so the value selects the branch
    sample: Callable[[int], Sample]


def nest_faults(step: str, sample: Sample, wrap: Callable[[str], str]) -> list[tuple[str, str]]:
    return [(wrap(json), step + error_text) for json, error_text in sample.faults]


def format_object(members: dict[str, str]) -> str:
    return "{" + ", ".join(f"{dumps(name)}: {json}" for name, json in members.items()) + "}"


class SchemaGenerator:
    def __init__(self, seed: int) -> None:
        self.random, self.names, self.defined = Random(seed), 0, []

    def name(self, enclosing_namespace: str) -> tuple[dict, str]:
        """The attributes that name a type, and its full name."""
        self.names += 1
        name, namespace = f"T{self.names}", self.random.choice(["shop", "shop.eu"])
        inherited = ({"name": name}, f"{enclosing_namespace}.{name}" if enclosing_namespace else name)
        spelling = [{"name": f"{namespace}.{name}", "namespace": "ignored"}, {"name": name, "namespace": namespace}]
        return self.random.choice([inherited, *((each, f"{namespace}.{name}") for each in spelling)])

    def text(self) -> str:
        return "".join(self.random.choices('ab "\\\n/é€😀', k=self.random.choice([0, 1, 5, 70])))

    def constant(self, _) -> SchemaCase:
        kind, value = self.random.choice([("null", None), ("boolean", True), ("boolean", False)])
        return SchemaCase(kind, {kind}, lambda _: Sample(dumps(value), value, [("1", " is a number")], value))

    def integer(self, _) -> SchemaCase:
        kind, bits = self.random.choice([("int", 31), ("long", 63)])

        def sample(_):
            magnitude = self.random.getrandbits(self.random.randint(1, bits))
            n = self.random.choice([-(2**bits), 2**bits - 1, magnitude, -magnitude])
            faults = [(f"{n}.5", " would have to be rounded"), (str(2**bits), " is out of range")]
            json = self.random.choice([str(n), f"{n}.00", f"{Decimal(n):e}"])
            return Sample(json, n, [*faults, (f'"{n}"', " is a string")], n)

        return SchemaCase(self.random.choice([kind, {"type": kind, "logicalType": "unheard-of"}]), {"number"}, sample)

    def floating_point(self, _) -> SchemaCase:
        single = self.random.random() < 0.5

        def sample(_):
            n = self.random.uniform(-1, 1) * 10.0 ** self.random.randint(*((-30, 30) if single else (-320, 300)))
            json = f"{n:.6g}" if single else repr(n)
            value = struct.unpack("f", struct.pack("f", float(json)))[0] if single else n
            return Sample(json, value, [("16777217" if single else "9007199254740993", " would have to be")], value)

        return SchemaCase("float" if single else "double", {"number"}, sample)

    def string(self, _) -> SchemaCase:
        def sample(_):
            text = self.text()
            json = dumps(text, ensure_ascii=self.random.random() < 0.5)
            return Sample(json, text, [("true", " is a boolean"), ('"\\ud800"', " is not valid Unicode")], text)

        return SchemaCase("string", {"string"}, sample)

    def binary(self, enclosing_namespace) -> SchemaCase:
        size = self.random.randint(1, 9)

        def sample(_):
            value = self.random.randbytes(size)
            return Sample(
                dumps(base64.b64encode(value).decode()), value, [('"a-b_"', " is not base64")], value.decode("latin-1")
            )

        fixed = {"type": "fixed", "size": size, **self.name(enclosing_namespace)[0]}
        return SchemaCase(self.random.choice(["bytes", fixed]), {"string"}, sample)

    def enum(self, enclosing_namespace) -> SchemaCase:
        symbols, (naming, full) = (
            [f"S{i}" for i in range(self.random.choice([1, 3, 70]))],
            self.name(enclosing_namespace),
        )

        def sample(_):
            symbol = self.random.choice(symbols)
            return Sample(dumps(symbol), symbol, [('"s0"', " is not one of the symbols")], symbol)

        self.defined.append(SchemaCase(full, {"string"}, sample))
        return SchemaCase({"type": "enum", "symbols": symbols, "default": "S0", **naming}, {"string"}, sample)

    def decimal(self, enclosing_namespace) -> SchemaCase:
        precision = self.random.randint(1, 38)
        scale = self.random.randint(0, precision)

        def sample(_):
            digits = self.random.choice([0, 10**precision - 1, self.random.randrange(10**precision), 128, 129])
            value = Decimal(f"{self.random.choice('+-') if digits else ''}{digits % 10**precision}e-{scale}")
            faults = [(f"1e-{scale + 1}", " would have to be rounded"), (f"1e{precision - scale}", " is out of range")]
            return Sample(self.random.choice([f"{value:f}", f'"{value:f}"', f"{value:e}"]), value, faults)

        base = self.random.choice(
            [{"type": "bytes"}, {"type": "fixed", "size": 17, **self.name(enclosing_namespace)[0]}]
        )
        schema = {**base, "logicalType": "decimal", "precision": precision, "scale": scale}
        return SchemaCase(schema, {"number", "string"}, sample)

    def uuid(self, _) -> SchemaCase:
        def sample(_):
            value = UUID(int=self.random.getrandbits(128))
            return Sample(f'"{value}"', value, [(f'"{value.hex}"', " is not a UUID")])

        return SchemaCase({"type": "string", "logicalType": "uuid"}, {"string"}, sample)

    def day(self, _) -> SchemaCase:
        def sample(_):
            value = date.fromordinal(self.random.randint(1, date.max.toordinal()))
            json = self.random.choice([f'"{value}"', str((value - EPOCH.date()).days)])
            return Sample(json, value, [('"2100-02-29"', " is not written as in ISO 8601")])

        return SchemaCase({"type": "int", "logicalType": "date"}, {"number", "string"}, sample)

    def temporal(self, _) -> SchemaCase:
        kind = self.random.choice(["time", "timestamp", "local-timestamp"])
        unit, micros = self.random.choice([("millis", 1000), ("micros", 1)])

        def sample(_):
            count = self.random.randrange(*((0, 86400 * 10**6) if kind == "time" else (-(10**16), 10**17))) // micros
            value = EPOCH + timedelta(microseconds=count * micros)
            if kind == "timestamp":
                value = value.astimezone(timezone(timedelta(minutes=15 * self.random.randint(-48, 56))))
            else:
                value = value.time() if kind == "time" else value.replace(tzinfo=None)
            written = value.isoformat(timespec="microseconds")
            finer = written.replace(f".{value.microsecond:06}", f".{value.microsecond:06}1")
            json = self.random.choice([f'"{written}"', f'"{value}"', str(count)])
            return Sample(json, value, [(f'"{finer}"', " would have to be rounded")])

        base = "int" if (kind, unit) == ("time", "millis") else "long"
        return SchemaCase({"type": base, "logicalType": f"{kind}-{unit}"}, {"number", "string"}, sample)

    def collection(self, enclosing_namespace, depth) -> SchemaCase:
        item, keyed = self.any(enclosing_namespace, depth), self.random.random() < 0.5

        def write(jsons):
            return format_object({f"é{i}": json for i, json in enumerate(jsons)}) if keyed else f"[{','.join(jsons)}]"

        def sample(remaining_depth):
            items = [
                item.sample(remaining_depth - 1) for _ in range(self.random.randint(0, 3) if remaining_depth > 0 else 0)
            ]
            jsons, values = [each.json for each in items], [each.value for each in items]
            value = {f"é{i}": each for i, each in enumerate(values)} if keyed else values
            faults = [("0", " is a number")]
            if items:
                step = ".*" if keyed else f"[{len(items) - 1}]"
                faults += nest_faults(step, items[-1], lambda json: write([*jsons[:-1], json]))
            return Sample(write(jsons), value, faults, NO_DEFAULT if items else value)

        schema = {"type": "map", "values": item.schema} if keyed else {"type": "array", "items": item.schema}
        return SchemaCase(schema, {"object" if keyed else "array"}, sample)

    def union(self, enclosing_namespace, depth) -> SchemaCase:
        branches, kinds = [], set()
        for _ in range(4):
            defined = len(self.defined)
            branch = self.any(enclosing_namespace, depth)
            if isinstance(branch.schema, list) or branch.kinds & kinds:
                del self.defined[defined:]
            else:
                branches.append(branch)
                kinds |= branch.kinds
        return self.combine_branches(branches) if branches else self.string(enclosing_namespace)

    def combine_branches(self, branches: list[SchemaCase]) -> SchemaCase:
        kinds = set().union(*(branch.kinds for branch in branches))

        def sample(remaining_depth):
            branch = self.random.choice(branches) if remaining_depth > 0 else branches[0]
            chosen = branch.sample(remaining_depth)
            # A value of the wrong kind for one branch may suit another.
            faults = [fault for fault in chosen.faults if not fault[1].startswith(" is a ")]
            return Sample(chosen.json, chosen.value, faults, chosen.default if branch is branches[0] else NO_DEFAULT)

        return SchemaCase([branch.schema for branch in branches], kinds, sample)

    def record(self, enclosing_namespace, depth) -> SchemaCase:
        (naming, full), fields = self.name(enclosing_namespace), []

        def sample(remaining_depth):
            members, value, present_fields = {}, {}, []
            for name, schema_case, default_sample in self.random.sample(fields, len(fields)):
                if default_sample and self.random.random() < 0.5:
                    value[name] = default_sample.value
                    continue
                spelling, member = (
                    self.random.choice([name, name, f"old_{name}"]),
                    schema_case.sample(remaining_depth - 1),
                )
                members[spelling], value[name] = member.json, member.value
                present_fields.append((name, spelling, member, not default_sample and "null" not in schema_case.kinds))
            faults = [(format_object({**members, "extra": "null"}), ".extra is not in the schema")]
            for name, spelling, member, required in present_fields:
                faults += nest_faults(
                    f".{name}", member, lambda json, spelling=spelling: format_object({**members, spelling: json})
                )
                if required:
                    rest = {key: json for key, json in members.items() if key != spelling}
                    faults.append((format_object(rest), f".{name} is missing, and has no default"))
            return Sample(format_object(members), value, self.random.sample(faults, min(len(faults), 6)))

        described, inner = [], full.rpartition(".")[0]
        for name in (f"f{i}" for i in range(self.random.choice([1, 2, 4, 20 if depth == 0 else 3]))):
            null = SchemaCase("null", {"null"}, lambda _: Sample("null", None, [], None))
            recursive_case = self.combine_branches([null, SchemaCase(full.rpartition(".")[2], {"object"}, sample)])
            schema_case = recursive_case if self.random.random() < 0.1 else self.any(inner, depth)
            default_sample = schema_case.sample(0)
            has_default = default_sample.default is not NO_DEFAULT and self.random.random() < 0.5
            fields.append((name, schema_case, default_sample if has_default else None))
            default = {"default": default_sample.default} if has_default else {}
            described.append({"name": name, "type": schema_case.schema, "aliases": [f"old_{name}"], **default})
        self.defined.append(SchemaCase(full, {"object"}, sample))
        return SchemaCase({"type": "record", "fields": described, **naming}, {"object"}, sample)

    def any(self, enclosing_namespace: str, depth: int) -> SchemaCase:
        if depth > 0 and self.random.random() < 0.5:
            return self.random.choice([self.collection, self.union, self.record])(enclosing_namespace, depth - 1)
        reachable = [schema_case for schema_case in self.defined if "." in schema_case.schema]
        if reachable and self.random.random() < 0.1:
            return self.random.choice(reachable)
        scalars = [self.constant, self.integer, self.floating_point, self.string, self.binary, self.enum]
        return self.random.choice([*scalars, self.decimal, self.uuid, self.day, self.temporal, self.temporal])(
            enclosing_namespace
        )


def generate_random_schema(seed: int) -> SchemaCase:
    generator = SchemaGenerator(seed)
    return generator.record("", 3) if seed % 4 else generator.any("", 3)
