"""The connection to PostgreSQL: one that drops all traffic without closing, TLS, and a Unix socket."""

import pytest

from harness.fault_filters import BlackholeFilter
from harness.postgres import Postgres
from harness.server import HOST
from harness.wait import wait_until
from harness.writers import Writers


@pytest.mark.slow
def test_unresponsive_connection_is_replaced(pipeline, mode):
    with BlackholeFilter() as blackhole, Writers(pipeline.database) as writers:
        pipeline.intercept(blackhole, blackhole)
        relay = pipeline.start(*mode.flags)
        writers.wait_for_commits(30)
        blackhole.begin(allow_new_connections=True)
        assert "PostgreSQL" in relay.wait_for_message("waiting: ")
        relay.wait_until_streaming(count=2)
    pipeline.deliver()
    mode.verify(pipeline)
    assert relay.get_errors() == []


@pytest.mark.slow
@pytest.mark.all_postgres_versions
def test_standby_takes_over_from_an_unreachable_host(pipeline):
    with BlackholeFilter() as blackhole, Writers(pipeline.database) as writers:
        pipeline.intercept(blackhole, blackhole)
        leader = pipeline.start()
        pipeline.connect_directly()
        standby = pipeline.launch("run")
        standby.wait_for_message("standby: ")
        writers.wait_for_commits(30)
        blackhole.begin()
        standby.wait_until_streaming()
        leader.wait_for_message("waiting: ")
        leader.stop()
    pipeline.deliver()
    pipeline.verify(duplicates=True)


@pytest.mark.slow
@pytest.mark.parametrize("phase", ["backfill", "stream"])
def test_standby_takes_over_while_the_server_is_blocked_sending_to_an_unreachable_host(pipeline, kafka, phase):
    kafka.configure_topic(pipeline.topic(), "max.message.bytes", "30000000")
    if phase == "stream":
        pipeline.create_slot()
    pipeline.insert(payload="to_jsonb(repeat('x', 20000000))")  # Larger than the socket buffers.
    with BlackholeFilter(at=b"x" * 100) as blackhole:
        pipeline.intercept(blackhole, blackhole)
        leader = pipeline.launch("run")
        wait_until("the filter to start dropping traffic", lambda: blackhole.is_started)
        leader.kill()
        pipeline.connect_directly()
        pipeline.start()
    pipeline.deliver()
    pipeline.verify()


@pytest.mark.slow
def test_long_back_pressure_keeps_the_stream_connection(pipeline, kafka):
    relay = pipeline.start("-X", "allow.auto.create.topics=false")
    walsender_pid = pipeline.slot.get("active_pid")
    pipeline.insert(400, aggregate_type="'invoice'", payload="to_jsonb(repeat('x', 100000))")
    relay.wait_for_message("blocked: ")
    start_time = pipeline.slot.get("now()")
    wait_until(
        "a reply after every timeout", lambda: pipeline.slot.get(f"reply_time > timestamptz '{start_time}' + '25s'")
    )
    kafka.create_topic(pipeline.topic("invoice"))
    pipeline.deliver()
    pipeline.verify()
    assert pipeline.slot.get("active_pid") == walsender_pid


class TlsPostgres(Postgres):
    def __init__(self):
        super().__init__(ssl="on")
        self.certificate = self.directory / "data" / "server.crt"

    def prepare(self):
        super().prepare()
        key_flags = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "data/server.key"]
        self.run(["openssl", "req", "-x509", *key_flags, "-subj", f"/CN={HOST}", "-out", str(self.certificate)])


def assert_rows_of_all_sizes_arrive(pipeline):
    """Covers the backfill and the stream, with sizes around those of a TLS record and of libpq's buffer."""
    sizes = "(ARRAY[1, 8100, 16300, 16400, 33000, 900000])[1 + n % 6] + n"
    pipeline.insert(30, payload=f"to_jsonb(repeat('x', {sizes}))")
    relay = pipeline.start()
    pipeline.insert(30, payload=f"to_jsonb(repeat('x', {sizes}))")
    pipeline.deliver(5000)
    pipeline.verify()
    assert relay.get_messages("waiting: ") == []


def test_rows_arrive_over_tls(new_pipeline, cleanup):
    server = cleanup.enter_context(TlsPostgres())
    pipeline = new_pipeline(postgres=server)
    tls_parameters = f"sslmode=verify-full&sslrootcert={server.certificate}"
    pipeline.options["--database"] = pipeline.database.uri().replace("sslmode=disable", tls_parameters)
    assert_rows_of_all_sizes_arrive(pipeline)
    assert pipeline.slot.get("(SELECT ssl FROM pg_stat_ssl WHERE pg_stat_ssl.pid = active_pid)")


def test_rows_arrive_over_a_unix_socket(pipeline, postgres):
    socket_address = f"host={postgres.directory} port={postgres.port}"
    pipeline.options["--database"] = f"{socket_address} user=postgres dbname={pipeline.database.name}"
    assert_rows_of_all_sizes_arrive(pipeline)
    assert pipeline.slot.get("client_port") == -1
