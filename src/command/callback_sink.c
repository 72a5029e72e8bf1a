#include "walrelay/command/callback_sink.h"

#include <stdlib.h>

#include "walrelay/base/containers.h"

struct callback_sink {
    struct worker_group *workers;
    struct sink_callbacks callbacks;
    UT_array opaques;        /* of void *: one for each record that was sent, in order */
    unsigned reported_count; /* the elements of `opaques` that read_report has returned */
};

static enum poll_result open_sink(void *, const struct source_identity *, struct checkpoint *, struct error *) {
    return POLL_DONE;
}

static enum poll_result select_partition(void *, const struct record *, struct position, uint32_t *partition_handle,
                                         struct error *) {
    *partition_handle = 0;
    return POLL_DONE;
}

static enum poll_result send_record(void *self, const struct record *record, uint32_t, void *opaque, struct error *) {
    struct callback_sink *sink = self;
    if (sink->callbacks.on_record) sink->callbacks.on_record(sink->callbacks.context, record);
    if (utarray_len(&sink->opaques) == 0) worker_group_wake_loop(sink->workers);
    utarray_push_back(&sink->opaques, (void *)&opaque);
    return POLL_DONE;
}

static void clear_reports(struct callback_sink *sink) {
    utarray_clear(&sink->opaques);
    sink->reported_count = 0;
}

static enum report_kind read_report(void *self, void **opaque, struct error *) {
    struct callback_sink *sink = self;
    void **next = (void **)utarray_eltptr(&sink->opaques, sink->reported_count);
    if (!next) {
        if (sink->reported_count > 0 && sink->callbacks.on_batch_end)
            sink->callbacks.on_batch_end(sink->callbacks.context);
        clear_reports(sink);
        return REPORT_NONE;
    }
    *opaque = *next;
    sink->reported_count++;
    return REPORT_STORED;
}

static bool close_sink(void *self) {
    clear_reports(self);
    return true;
}

static void destroy_sink(void *self) {
    struct callback_sink *sink = self;
    utarray_done(&sink->opaques);
    free(sink);
}

struct sink callback_sink_create(struct worker_group *workers, struct sink_callbacks callbacks) {
    /* The sink is not transactional and never delays or fails a record, so the core calls no other operation. */
    static const struct sink_ops ops = {
        .open_sink = open_sink,
        .select_partition = select_partition,
        .send_record = send_record,
        .read_report = read_report,
        .close_sink = close_sink,
        .destroy = destroy_sink,
    };
    struct callback_sink *sink = memory_allocate(1, sizeof *sink);
    sink->workers = workers;
    sink->callbacks = callbacks;
    utarray_init(&sink->opaques, &ut_ptr_icd);
    return (struct sink){.self = sink, .ops = &ops};
}
