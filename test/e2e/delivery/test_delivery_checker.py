"""The delivery checker must detect each kind of fault, since every delivery test relies on it."""

import pytest

from harness.delivery_checker import DeliveryResult, Event, compare_records
from harness.kafka import Record

COMMITTED = [Event("1", b"a", b"v"), Event("2", b"b", b"v"), Event("3", b"a", b"v")]


def create_record(event_id, key, partition=0, value=b"v"):
    return Record("topic", partition, key, value, {"id": str(event_id).encode()})


ONE, TWO, THREE = create_record(1, b"a"), create_record(2, b"b"), create_record(3, b"a")

CASES = {
    "exact delivery": ([ONE, TWO, THREE], {}),
    "different keys may be reordered": ([TWO, ONE, THREE], {}),
    "lost": ([ONE, THREE], {"lost": ["2"]}),
    "phantom": ([ONE, TWO, THREE, create_record(4, b"a")], {"phantom": ["4"]}),
    "changed value": ([ONE, create_record(2, b"b", value=b"w"), THREE], {"lost": ["2"], "phantom": ["2"]}),
    "reordered": ([THREE, TWO, ONE], {"reordered": ["1"]}),
    "key split over partitions": ([ONE, TWO, create_record(3, b"a", partition=1)], {"reordered": ["3"]}),
    "replay keeps the order": ([ONE, TWO, THREE, ONE, THREE], {"duplicated": ["1", "3"]}),
}


@pytest.mark.parametrize(("records", "expected_findings"), CASES.values(), ids=CASES)
def test_compare_records_classifies_each_discrepancy(records, expected_findings):
    no_findings = {"lost": [], "phantom": [], "reordered": [], "duplicated": []}
    assert compare_records(COMMITTED, records) == DeliveryResult(**no_findings | expected_findings)


def test_permitting_duplicates_does_not_permit_loss():
    compare_records(COMMITTED, [ONE, TWO, THREE, ONE]).assert_valid(duplicates=True)
    with pytest.raises(AssertionError, match="1 duplicated"):
        compare_records(COMMITTED, [ONE, TWO, THREE, ONE]).assert_valid()
    with pytest.raises(AssertionError, match="1 lost"):
        compare_records(COMMITTED, [ONE, TWO, ONE]).assert_valid(duplicates=True)
