#include "walrelay/core/source_reader.h"

#include "walrelay/core/dispatcher.h"

static bool should_read(const struct source_reader *reader, bool should_stop_at_boundary) {
    const struct delivery *delivery = reader->delivery;
    if (delivery->tracker->used_bytes >= reader->memory_limit_bytes) return false;
    if (delivery->dead_letter_queue->redelivery_state != REDELIVERY_IDLE) return false;
    return !should_stop_at_boundary || reader->is_in_transaction;
}

static void track_change(struct source_reader *reader, const struct change *change, uint64_t now_ms) {
    struct delivery *delivery = reader->delivery;
    struct tracked_event *tracked = ack_tracker_add_event(delivery->tracker, delivery_create_event(delivery, change),
                                                          delivery->dead_letter_queue->config.initial_actions);
    if (position_is_before(delivery->checkpoint_writer->term.start.position, change->position)) {
        dispatcher_dispatch_newest(delivery, tracked, now_ms);
        return;
    }
    tracked->pending_actions &= PENDING_MARK;
    tracked->is_already_committed = true;
    tracked->is_skipped = true;
}

enum item_kind source_reader_read_items(struct source_reader *reader, bool should_stop_at_boundary, uint64_t now_ms,
                                        struct error *error) {
    struct change change;
    while (should_read(reader, should_stop_at_boundary)) {
        enum item_kind item = reader->source.ops->read_item(reader->source.self, &change, error);
        switch (item) {
        case ITEM_CHANGE:
            track_change(reader, &change, now_ms);
            /* A non-transactional logical message has ordinal 0. */
            reader->is_in_transaction = change_is_from_wal(&change) && change.position.ordinal > 0;
            break;
        case ITEM_BOUNDARY:
            ack_tracker_add_boundary(reader->delivery->tracker, change.position);
            reader->is_in_transaction = false;
            break;
        default:
            return item;
        }
        reader->delivery->checkpoint_writer->term.is_unverified = false;
    }
    return ITEM_NONE;
}

/* Returns the oldest event if it is a table row whose content blocks delivery, or nullptr. */
static struct tracked_event *get_blocking_table_row(const struct delivery *delivery) {
    struct tracked_event *head = delivery->tracker->head;
    const struct error *error = delivery_get_active_error(delivery);
    if (!head || !error || error != head->event->error || error->kind != ERROR_UNDELIVERABLE) return nullptr;
    return change_is_from_wal(&head->event->change) ? nullptr : head;
}

void source_reader_reread_blocking_row(struct source_reader *reader, uint64_t now_ms) {
    const struct delivery *delivery = reader->delivery;
    struct tracked_event *tracked = get_blocking_table_row(delivery);
    if (!tracked || now_ms < reader->next_reread_ms) return;
    if (tracked_event_is_in_flight(tracked) || !partition_queues_is_idle(&delivery->queues)) return;
    struct change current;
    enum poll_result result =
        reader->source.ops->reread_row(reader->source.self, &tracked->event->change, tracked->event->id, &current);
    if (result == POLL_PENDING) return;
    reader->next_reread_ms = now_ms + delivery->retry->blocked_delay_ms;
    if (result != POLL_DONE) return;
    if (current.relation)
        ack_tracker_replace_event(delivery->tracker, tracked, delivery_create_event(delivery, &current));
    else
        tracked->pending_actions = 0; /* The row was deleted, so there is nothing to send or to mark. */
}
