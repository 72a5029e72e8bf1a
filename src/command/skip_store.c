#include "walrelay/command/skip_store.h"

#include "walrelay/base/log.h"

constexpr uint64_t MAX_LOGGED_EVENTS = 100;

static enum poll_result store_events(void *self, const struct event *const *events, size_t count, struct error *) {
    struct skip_counts *counts = self;
    for (size_t i = 0; i < count; i++) {
        if (!events[i]->error) {
            counts->held_back_count++;
            continue;
        }
        counts->undeliverable_count++;
        if (counts->undeliverable_count <= MAX_LOGGED_EVENTS)
            log_message(LOG_LEVEL_WARNING, "skipped: %s", events[i]->error->message);
        else if (counts->undeliverable_count == MAX_LOGGED_EVENTS + 1)
            log_message(LOG_LEVEL_WARNING, "further undeliverable events are counted but not logged");
    }
    return POLL_DONE;
}

static enum poll_result poll_requests(void *, const struct event *, struct dead_letter_requests *, struct error *) {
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

static void release_nothing(void *) {
}

struct dead_letter_store skip_store_create(struct skip_counts *counts) {
    /* No dead letter is ever due, so the core never calls store_results. */
    static const struct dead_letter_store_ops ops = {
        .store_events = store_events,
        .poll_requests = poll_requests,
        .fetch_due = fetch_nothing,
        .read_due = read_due,
        .fetch_keys = fetch_nothing,
        .read_key = read_key,
        .reset_store = release_nothing,
        .destroy = release_nothing,
    };
    return (struct dead_letter_store){.self = counts, .ops = &ops, .is_discarding = true};
}
