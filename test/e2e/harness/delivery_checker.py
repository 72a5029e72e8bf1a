"""The delivery checker: compares what PostgreSQL committed with what Kafka holds."""

from collections import Counter
from dataclasses import dataclass

from harness.kafka import Record


@dataclass(frozen=True)
class Event:
    id: str
    key: bytes | None
    value: bytes | None


@dataclass(frozen=True)
class DeliveryResult:
    """The ids of the events that violate each guarantee."""

    lost: list[str]
    phantom: list[str]
    reordered: list[str]
    duplicated: list[str]

    def assert_valid(self, duplicates: bool = False) -> None:
        """Fails on any violation. Pass `duplicates` where the test caused a failure that permits them."""
        violations = {
            name: ids for name, ids in vars(self).items() if ids and not (name == "duplicated" and duplicates)
        }
        assert not violations, "; ".join(f"{len(ids)} {name}, such as {ids[:10]}" for name, ids in violations.items())


def compare_records(committed: list[Event], records: list[Record]) -> DeliveryResult:
    """`committed` has each key's events in commit order; `records` has each partition's in offset order.

    A record whose key or value was altered counts as a phantom, and its event as lost.
    """
    commit_index = {event: position for position, event in enumerate(committed)}
    copies: Counter[Event] = Counter()
    latest_index: dict[tuple, int] = {}
    key_partitions: dict[tuple, int] = {}
    reordered = []
    for record in records:
        event = Event(record.id, record.key, record.value)
        copies[event] += 1
        if copies[event] > 1 or event not in commit_index or event.key is None:
            continue  # Order is guaranteed for an event's first appearance, and only within a key.
        stream = (record.topic, record.key)
        if key_partitions.setdefault(stream, record.partition) != record.partition or commit_index[
            event
        ] < latest_index.get(stream, -1):
            reordered.append(event.id)
        latest_index[stream] = max(commit_index[event], latest_index.get(stream, -1))
    return DeliveryResult(
        lost=[event.id for event in committed if event not in copies],
        phantom=[event.id for event in copies if event not in commit_index],
        reordered=reordered,
        duplicated=[event.id for event, count in copies.items() if count > 1],
    )
