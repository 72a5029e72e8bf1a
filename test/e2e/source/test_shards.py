"""`sql --shards` splits an outbox by key, and each shard's relay reads only its own rows."""

import re
import shlex
import textwrap
from pathlib import Path

import pytest

from harness.dead_letters import DEAD_LETTER_FLAGS
from harness.findings import run_psql
from harness.marks import (
    MARK_FLAGS,
    ONE_DAY_AGO,
    POLL_FLAGS,
    add_mark_columns,
    select_ids,
    wait_for_ids,
    wait_until_marked,
)
from harness.relay import EXIT_USAGE
from harness.writers import Writers

pytestmark = [pytest.mark.all_postgres_versions, pytest.mark.postgres_from(15)]

KEY_EXPRESSION = "nullif('key-' || n % 20, 'key-0')"


def run_setup_script(pipeline, shard_count, *flags):
    script = pipeline.launch("sql", "--role", pipeline.database.name, "--shards", str(shard_count), *flags).expect_exit(
        0
    )
    return run_psql(pipeline.database.uri(), script.stdout)


def create_shards(pipeline, shard_count, *flags):
    """Runs the set-up script, and returns the flags that it prints for each shard."""
    result = run_setup_script(pipeline, shard_count, *flags)
    assert (result.returncode, result.stderr) == (0, "")
    shards = [shlex.split(arguments) for arguments in re.findall(r"^walrelay run (.*)", result.stdout, re.M)]
    assert len(shards) == shard_count
    return shards


def select_shard_ids(pipeline, shard):
    condition = pipeline.database.value("SELECT rowfilter FROM pg_publication_tables WHERE pubname = %s", shard[-1])
    return select_ids(pipeline, condition)


@pytest.mark.parametrize(
    ("key_type", "key"),
    [("varchar(40)", "md5(n::text)"), ("uuid", "md5(n::text)::uuid"), ("bigint", "n - 30"), ("bytea", "int4send(n)")],
)
def test_each_row_matches_exactly_one_filter(pipeline, key_type, key):
    pipeline.sql(f'ALTER TABLE outbox DROP aggregate_id, ADD "aggregateId" {key_type}')
    shards = create_shards(pipeline, 3, "--publication", "it's odd")
    pipeline.sql(
        f"""INSERT INTO outbox (aggregate_type, "aggregateId")
            SELECT 'order', CASE WHEN n > 2 THEN {key} END FROM generate_series(1, 60) n"""
    )
    expected = []
    for shard in shards:
        pipeline.catch_up(*shard)
        shard_ids = select_shard_ids(pipeline, shard)
        assert shard_ids
        expected += shard_ids
        assert pipeline.get_delivered_ids() == sorted(expected)
    assert sorted(expected) == list(range(1, 61))


@pytest.mark.parametrize("key_type", ["name_of_key", "json"])
def test_key_type_that_filters_do_not_support_gets_a_hint_to_add_a_column(pipeline, key_type):
    pipeline.sql(f"CREATE DOMAIN name_of_key AS text; ALTER TABLE outbox ALTER aggregate_id TYPE {key_type} USING NULL")
    error_output = run_setup_script(pipeline, 2).stderr
    assert pipeline.database.list_slots() == []
    pipeline.sql(re.search(r"ALTER TABLE .*?;", error_output)[0])
    shards = create_shards(pipeline, 2)
    pipeline.insert(20, aggregate_id=f"n::text::{key_type}")
    for shard in shards:
        pipeline.catch_up(*shard)
    assert pipeline.get_delivered_ids() == list(range(1, 21))


@pytest.mark.parametrize("mode_flags", [MARK_FLAGS, POLL_FLAGS], ids=["stream", "poll"])
def test_two_shards_deliver_every_event_once_and_in_order(pipeline, mode_flags):
    add_mark_columns(pipeline)
    shards = create_shards(pipeline, 2, *mode_flags)
    pipeline.options["--database"] = pipeline.database.uri(pipeline.database.name)
    relays = [pipeline.launch("run", *mode_flags, *shard) for shard in shards]
    with Writers(pipeline.database) as writers:
        writers.wait_for_commits(200)
    wait_until_marked(pipeline)
    pipeline.verify()
    assert [relay.stop().get_errors() for relay in relays] == [[], []]


@pytest.mark.parametrize("mode_flags", [(), MARK_FLAGS, POLL_FLAGS], ids=["stream", "marks", "poll"])
def test_shard_marks_and_deletes_only_its_own_rows_including_new_partitions(pipeline, mode_flags):
    pipeline.sql("DROP TABLE outbox")
    pipeline.create_table("outbox", "PARTITION BY RANGE (id)")
    add_mark_columns(pipeline)
    pipeline.sql("CREATE TABLE first PARTITION OF outbox FOR VALUES FROM (1) TO (41)")
    first_shard, other_shard = create_shards(pipeline, 2, *mode_flags)
    pipeline.insert(40, aggregate_id=KEY_EXPRESSION, created_at=ONE_DAY_AGO)
    other_shard_ids = select_shard_ids(pipeline, other_shard)
    pipeline.launch("run", *mode_flags, "--retain", "10s", *first_shard)
    wait_for_ids(pipeline, other_shard_ids)
    pipeline.sql("CREATE TABLE second PARTITION OF outbox DEFAULT")
    pipeline.insert(40, aggregate_id=KEY_EXPRESSION, created_at=ONE_DAY_AGO)
    other_shard_ids += [row_id + 40 for row_id in other_shard_ids]
    wait_for_ids(pipeline, other_shard_ids)
    assert select_ids(pipeline, "published") == []
    assert pipeline.get_delivered_ids() == sorted(set(range(1, 81)) - set(other_shard_ids))
    pipeline.launch("run", *mode_flags, "--retain", "10s", *other_shard)
    wait_for_ids(pipeline, [])
    assert pipeline.get_delivered_ids() == list(range(1, 81))


def test_backfill_and_its_dead_letters_include_only_the_rows_of_the_shard(pipeline):
    pipeline.insert(40, aggregate_id="n", aggregate_type="CASE WHEN n > 10 THEN 'order' END")
    sent_ids = []
    for shard in create_shards(pipeline, 2, *DEAD_LETTER_FLAGS):
        pipeline.launch("slot drop", *shard).expect_exit(0)
        pipeline.launch("slot create", *DEAD_LETTER_FLAGS, *shard).expect_exit(0)
        shard_ids = select_shard_ids(pipeline, shard)
        sent_ids += [row_id for row_id in shard_ids if row_id > 10]
        assert pipeline.get_delivered_ids() == sorted(sent_ids)
        dead_letter_ids = pipeline.database.column(
            f"SELECT event_id::int FROM {DEAD_LETTER_FLAGS[1]} WHERE slot = %s", shard[1]
        )
        assert sorted(dead_letter_ids) == [row_id for row_id in shard_ids if row_id <= 10] != []


def test_documented_procedure_changes_the_shard_count_under_load(pipeline):
    documentation = (Path(__file__).parents[3] / "docs/scaling-out.md").read_text()
    advance_sql = textwrap.dedent(re.search(r"```sql\n(.*?)```", documentation, re.S)[1])
    add_mark_columns(pipeline)
    old_shards = create_shards(pipeline, 2)
    relays = [pipeline.start(*MARK_FLAGS, *shard) for shard in old_shards]
    with Writers(pipeline.database) as writers:
        writers.wait_for_commits(50)
        new_shards = create_shards(pipeline, 3)
        writers.wait_for_commits(50)
        for relay in relays:
            relay.stop()
        earlier_ids = set(select_ids(pipeline))
        for shard in old_shards:
            pipeline.catch_up(*MARK_FLAGS, *shard)
            writers.wait_for_commits(30)
        assert len(pipeline.sql(advance_sql)) == 3
        for shard in old_shards:
            pipeline.launch("slot drop --force", *shard).expect_exit(0)
            pipeline.sql(f"DROP PUBLICATION {shard[-1]}")
        for shard in new_shards:
            pipeline.start(*MARK_FLAGS, *shard)
        writers.wait_for_commits(50)
    wait_until_marked(pipeline)
    pipeline.verify(duplicates=True)
    assert [row_id for row_id in pipeline.get_delivered_ids() if row_id in earlier_ids] == sorted(earlier_ids)


@pytest.mark.parametrize("mode_flags", [(), POLL_FLAGS], ids=["stream", "poll"])
def test_shard_never_runs_without_its_filter(pipeline, mode_flags):
    add_mark_columns(pipeline)
    pipeline.insert(5)
    name = "walrelay_shard_1_of_2"
    assert "this shard's row filter" in pipeline.expect_blocked(*mode_flags, "--publication", name)
    pipeline.sql(f"CREATE PUBLICATION {name}")
    assert "each shard's publication" in pipeline.expect_blocked(*mode_flags, "--publication", name)
    assert pipeline.read_records() == []


def test_invalid_shard_options_are_rejected(pipeline):
    assert "the limit is 64" in pipeline.launch("sql --shards 65").expect_exit(EXIT_USAGE).stderr
    assert "messages" in pipeline.launch("sql --shards 2 --message-prefix a").expect_exit(EXIT_USAGE).stderr
    assert "max_replication_slots" in run_setup_script(pipeline, 64).stderr
    assert 'column "absent" does not exist' in run_setup_script(pipeline, 2, "--key-column", "absent").stderr
    assert pipeline.sql("SELECT FROM pg_publication") == []
