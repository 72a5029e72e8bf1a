/* Tests a pipeline's loop and its requested states, with a fake source, processor, sink and dead-letter store. */
#include <assert.h>

#include "support/fixtures.h"
#include "support/suite.h"
#include "walrelay/base/log.h"
#include "walrelay/pipeline/pipeline.h"

constexpr size_t ROW_COUNT = 5;

struct fixture {
    struct pipeline_config config;
    struct pipeline *pipeline;
    struct worker_group *workers;
    struct relation *relation;

    bool is_endless;            /* the source has no ITEM_END */
    enum error_kind read_error; /* the kind with which the first read fails, or ERROR_NONE */
    void (*on_tick)(struct fixture *fixture);

    size_t read_count;
    void *sent_opaques[ROW_COUNT];
    size_t sent_count;
    size_t reported_count;
    struct position flushed_position;
    unsigned tick_count;
    unsigned error_count;
};

static enum poll_result acquire_leadership(void *, struct source_identity *, struct error *) {
    return POLL_DONE;
}

static enum poll_result start_reading(void *, const struct checkpoint *, struct start_positions *start,
                                      struct error *) {
    *start = (struct start_positions){};
    return POLL_DONE;
}

static enum item_kind read_item(void *self, struct change *change, struct error *error) {
    static const struct slice values[] = {{.ptr = "1", .len = 1}};
    struct fixture *fixture = self;
    if (fixture->read_error) {
        error_set(error, fixture->read_error, "cannot read");
        return ITEM_FAILED;
    }
    if (fixture->read_count == ROW_COUNT) return fixture->is_endless ? ITEM_NONE : ITEM_END;
    *change = change_from_table_row(ORIGIN_SNAPSHOT, fixture->relation, values, ++fixture->read_count);
    return ITEM_CHANGE;
}

static enum poll_result confirm_position(void *, struct delivery_progress, struct error *) {
    return POLL_DONE;
}

static enum poll_result flush_position(void *self, struct position position, struct error *) {
    struct fixture *fixture = self;
    fixture->flushed_position = position;
    return POLL_DONE;
}

static bool release_immediately(void *) {
    return true;
}

static enum poll_result process_change(void *, const struct change *, struct record_list *records, struct error *) {
    record_list_append(records)->topic = slice_from_string("orders");
    return POLL_DONE;
}

static enum poll_result open_sink(void *, const struct source_identity *, struct checkpoint *, struct error *) {
    return POLL_DONE;
}

static enum poll_result select_partition(void *, const struct record *, struct position, uint32_t *partition_handle,
                                         struct error *) {
    *partition_handle = 0;
    return POLL_DONE;
}

static enum poll_result send_record(void *self, const struct record *, uint32_t, void *opaque, struct error *) {
    struct fixture *fixture = self;
    assert(fixture->sent_count < ROW_COUNT);
    fixture->sent_opaques[fixture->sent_count++] = opaque;
    worker_group_wake_loop(fixture->workers);
    return POLL_DONE;
}

static enum report_kind read_report(void *self, void **opaque, struct error *) {
    struct fixture *fixture = self;
    if (fixture->reported_count == fixture->sent_count) return REPORT_NONE;
    *opaque = fixture->sent_opaques[fixture->reported_count++];
    return REPORT_STORED;
}

static enum poll_result poll_requests(void *, const struct event *, struct dead_letter_requests *requests,
                                      struct error *) {
    *requests = (struct dead_letter_requests){};
    return POLL_DONE;
}

static enum poll_result fetch_nothing(void *, struct error *) {
    return POLL_DONE;
}

static bool read_due(void *, struct dead_letter *) {
    return false;
}

static bool read_key(void *, struct slice *, struct position *) {
    return false;
}

static void reset_store(void *) {
}

static void configure_dependencies(void *context, struct worker_group *workers,
                                   struct relay_dependencies *dependencies) {
    static const struct source_ops source_ops = {
        .acquire_leadership = acquire_leadership,
        .start_reading = start_reading,
        .read_item = read_item,
        .confirm_position = confirm_position,
        .flush_position = flush_position,
        .release_leadership = release_immediately,
    };
    static const struct processor_ops processor_ops = {.process_change = process_change};
    static const struct sink_ops sink_ops = {
        .open_sink = open_sink,
        .select_partition = select_partition,
        .send_record = send_record,
        .read_report = read_report,
        .close_sink = release_immediately,
    };
    static const struct dead_letter_store_ops store_ops = {
        .poll_requests = poll_requests,
        .fetch_due = fetch_nothing,
        .read_due = read_due,
        .fetch_keys = fetch_nothing,
        .read_key = read_key,
        .reset_store = reset_store,
    };
    struct fixture *fixture = context;
    fixture->workers = workers;
    dependencies->source = (struct source){.self = fixture, .ops = &source_ops};
    dependencies->processor = (struct processor){.self = fixture, .ops = &processor_ops};
    dependencies->sink = (struct sink){.self = fixture, .ops = &sink_ops};
    dependencies->dead_letter_store = (struct dead_letter_store){.self = fixture, .ops = &store_ops};
}

static bool count_error(void *context, enum error_cause, struct error *) {
    struct fixture *fixture = context;
    fixture->error_count++;
    return false;
}

static void report_progress(void *context, struct backlog, uint64_t, uint64_t) {
    struct fixture *fixture = context;
    assert_string_equal(log_get_context(), "orders");
    fixture->tick_count++;
    if (fixture->on_tick) fixture->on_tick(fixture);
}

static void create_pipeline(struct fixture *fixture) {
    fixture->config.record.outbox.topic_template = "orders";
    fixture->config.retry = (struct retry_config){.min_delay_ms = 1, .max_delay_ms = 10, .blocked_delay_ms = 10};
    fixture->config.source.give_up_after_ms = 100;
    fixture->relation = fixture_create_relation("id");
    struct pipeline_options options = {
        .name = "orders",
        .customizer = {.context = fixture,
                       .configure_dependencies = configure_dependencies,
                       .filter_error = count_error},
        .report_progress = report_progress,
        .progress_context = fixture,
    };
    struct error error;
    fixture->pipeline = pipeline_create(&fixture->config, &options, &error);
    assert_non_null(fixture->pipeline);
}

static void destroy_pipeline(struct fixture *fixture) {
    assert_true(pipeline_destroy(fixture->pipeline));
    assert_null(log_get_context());
    relation_release(fixture->relation);
}

static void test_pipeline_runs_to_end_of_source(void **) {
    struct fixture fixture = {};
    create_pipeline(&fixture);
    struct pipeline_result result = pipeline_run(fixture.pipeline);
    assert_int_equal(result.error_kind, ERROR_NONE);
    assert_true(result.is_complete);
    assert_int_equal(fixture.reported_count, ROW_COUNT);
    assert_int_equal(fixture.flushed_position.row_sequence, ROW_COUNT);
    destroy_pipeline(&fixture);
}

static void test_pipeline_is_destroyed_without_running(void **) {
    struct fixture fixture = {};
    create_pipeline(&fixture);
    destroy_pipeline(&fixture);
}

static void resume_at_third_tick(struct fixture *fixture) {
    if (fixture->tick_count != 3) return;
    assert_int_equal(fixture->read_count, 0);
    pipeline_request_state(fixture->pipeline, PIPELINE_RUNNING);
}

static void test_paused_pipeline_reads_nothing_until_resumed(void **) {
    struct fixture fixture = {.on_tick = resume_at_third_tick};
    create_pipeline(&fixture);
    pipeline_request_state(fixture.pipeline, PIPELINE_PAUSED);
    assert_true(pipeline_run(fixture.pipeline).is_complete);
    assert_true(fixture.tick_count > 3);
    assert_int_equal(fixture.reported_count, ROW_COUNT);
    destroy_pipeline(&fixture);
}

static bool request_stop_then_running(void *context, const struct cancel_token *, struct error *) {
    pipeline_request_state(context, PIPELINE_STOPPED);
    pipeline_request_state(context, PIPELINE_RUNNING);
    return true;
}

static void test_stop_request_from_another_thread_is_final(void **) {
    struct fixture fixture = {.is_endless = true};
    create_pipeline(&fixture);
    struct worker *worker = worker_create(fixture.workers);
    struct task *task = worker_submit_task(worker, request_stop_then_running, fixture.pipeline, nullptr, NO_TIMEOUT);
    struct pipeline_result result = pipeline_run(fixture.pipeline);
    assert_int_equal(result.error_kind, ERROR_NONE);
    assert_false(result.is_complete);
    assert_int_equal(fixture.flushed_position.row_sequence, fixture.read_count);
    while (!worker_is_idle(worker)) uv_sleep(1);
    task_release(task);
    worker_close(worker, nullptr, nullptr);
    destroy_pipeline(&fixture);
}

static void test_error_that_requires_action_ends_pipeline_and_is_reported_once(void **) {
    struct fixture fixture = {.read_error = ERROR_ACTION_REQUIRED};
    create_pipeline(&fixture);
    struct pipeline_result result = pipeline_run(fixture.pipeline);
    assert_int_equal(result.error_kind, ERROR_ACTION_REQUIRED);
    assert_false(result.is_complete);
    assert_int_equal(fixture.error_count, 1);
    destroy_pipeline(&fixture);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD(&suite, test_pipeline_runs_to_end_of_source);
    SUITE_ADD(&suite, test_pipeline_is_destroyed_without_running);
    SUITE_ADD(&suite, test_paused_pipeline_reads_nothing_until_resumed);
    SUITE_ADD(&suite, test_stop_request_from_another_thread_is_final);
    SUITE_ADD(&suite, test_error_that_requires_action_ends_pipeline_and_is_reported_once);
    return suite_run(&suite, "pipeline");
}
