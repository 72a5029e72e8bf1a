"""Keys get the same partitions as with Java's producer, so migrating to walrelay moves no key."""

import pytest


def compute_murmur2(data: bytes) -> int:
    """Computes org.apache.kafka.common.utils.Utils.murmur2 as an unsigned number."""

    def multiply(number):
        return number * 0x5BD1E995 & 0xFFFFFFFF

    digest = 0x9747B28C ^ len(data)
    aligned_length = len(data) - len(data) % 4
    for start in range(0, aligned_length, 4):
        word = multiply(int.from_bytes(data[start : start + 4], "little"))
        digest = multiply(digest) ^ multiply(word ^ word >> 24)
    if data[aligned_length:]:
        digest = multiply(digest ^ int.from_bytes(data[aligned_length:], "little"))
    digest = multiply(digest ^ digest >> 13)
    return digest ^ digest >> 15


@pytest.mark.parametrize(("key", "java_hash"), [(b"21", -973932308), (b"foobar", -790332482), (b"abc", 479470107)])
def test_reference_hash_gives_the_values_of_kafkas_own_tests(key, java_hash):
    assert compute_murmur2(key) == java_hash & 0xFFFFFFFF


def test_partition_is_javas_murmur2(pipeline, kafka):
    kafka.create_topic(pipeline.topic("wide"), partitions=7)
    pipeline.create_slot()
    pipeline.insert(300, aggregate_type="'wide'", aggregate_id="left('é' || md5(n::text), n % 30)")
    pipeline.catch_up()
    pipeline.verify()
    partition_by_key = {record.key: record.partition for record in pipeline.read_records()}
    assert b"" in partition_by_key
    assert partition_by_key == {key: (compute_murmur2(key) & 0x7FFFFFFF) % 7 for key in partition_by_key}
