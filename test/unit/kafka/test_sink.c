/* Opens and closes the sink in each of its states. No broker is configured, so nothing connects. */
#include "walrelay/kafka/sink.h"

#include "support/fixtures.h"
#include "support/suite.h"

constexpr uint64_t WORKER_EXIT_TIMEOUT_MS = 10'000;

struct fixture {
    uv_loop_t loop;
    struct worker_group *workers;
    struct retry_config retry;
    struct sink sink;
    struct error error;
};

static void set_up(struct fixture *fixture, const struct kafka_config *config) {
    *fixture = (struct fixture){};
    assert_int_equal(uv_loop_init(&fixture->loop), 0);
    fixture->workers = worker_group_create(&fixture->loop);
    fixture->sink = kafka_sink_create(fixture->workers, config, &fixture->retry, (struct checkpoint_store){});
}

static enum poll_result poll_open(struct fixture *fixture) {
    struct checkpoint stored = {};
    return fixture->sink.ops->open_sink(fixture->sink.self, &(struct source_identity){}, &stored, &fixture->error);
}

/* Returns the first result other than POLL_PENDING. */
static enum poll_result wait_for_open(struct fixture *fixture) {
    while (true) {
        enum poll_result result = poll_open(fixture);
        if (result != POLL_PENDING) return result;
        uv_run(&fixture->loop, UV_RUN_ONCE);
    }
}

static void wait_for_close(struct fixture *fixture) {
    while (!fixture->sink.ops->close_sink(fixture->sink.self)) uv_run(&fixture->loop, UV_RUN_ONCE);
}

static void tear_down(struct fixture *fixture) {
    wait_for_close(fixture);
    fixture->sink.ops->destroy(fixture->sink.self);
    worker_group_close(fixture->workers);
    uv_run(&fixture->loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&fixture->loop), 0);
    assert_true(worker_group_destroy(fixture->workers, WORKER_EXIT_TIMEOUT_MS));
}

static void test_close_during_producer_creation([[maybe_unused]] void **state) {
    struct kafka_config config = {};
    struct fixture fixture;
    set_up(&fixture, &config);
    assert_int_equal(poll_open(&fixture), POLL_PENDING);
    void *opaque;
    assert_int_equal(fixture.sink.ops->read_report(fixture.sink.self, &opaque, &fixture.error), REPORT_NONE);
    fixture.sink.ops->purge_queue(fixture.sink.self);
    tear_down(&fixture);
}

static void test_open_stalls_without_a_broker([[maybe_unused]] void **state) {
    struct kafka_config config = {};
    struct fixture fixture;
    set_up(&fixture, &config);
    assert_int_equal(wait_for_open(&fixture), POLL_STALLED);
    assert_int_equal(fixture.error.kind, ERROR_TRANSIENT);
    assert_int_equal(fixture.error.code, ERROR_CODE_KAFKA_NO_RESPONSE);
    tear_down(&fixture);
}

static void test_invalid_property_fails_each_open([[maybe_unused]] void **state) {
    struct kafka_config config = {.properties = STRING_LIST("acks=1")};
    struct fixture fixture;
    set_up(&fixture, &config);
    for (int attempt = 0; attempt < 2; attempt++) {
        assert_int_equal(wait_for_open(&fixture), POLL_FAILED);
        assert_int_equal(fixture.error.kind, ERROR_USAGE);
        wait_for_close(&fixture);
    }
    tear_down(&fixture);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD(&suite, test_close_during_producer_creation);
    SUITE_ADD(&suite, test_open_stalls_without_a_broker);
    SUITE_ADD(&suite, test_invalid_property_fails_each_open);
    return suite_run(&suite, "kafka_sink");
}
