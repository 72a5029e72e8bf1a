#include "walrelay/snapshot/snapshot_source.h"

#include <stdlib.h>

/* The sort keys of one batch. */
struct key_block {
    uint64_t first_sequence;
    size_t table_index;
    struct buffer keys;
    struct key_block *next;
};

struct snapshot_source {
    struct worker *worker;
    enum change_origin origin;
    struct snapshot_size size;
    uint64_t previous_sequence;  /* the row_sequence before the first row */
    uint64_t row_sequence;       /* of the row that was yielded last */
    uint64_t completed_sequence; /* all rows up to this one are delivered */
    struct row_batch current_batch;
    bool is_exhausted;
    /* From the block of the last completed row to that of the current batch. */
    struct key_block *first_block;
    struct key_block *last_block;

    /* While `fetch_task` is pending, the worker owns the two fields below it. */
    struct task *fetch_task;
    struct snapshot_reader *reader;
    struct row_batch next_batch;
};

struct snapshot_source *snapshot_source_create(struct worker *worker, struct snapshot_reader *reader,
                                               enum change_origin origin, uint64_t previous_sequence) {
    struct snapshot_source *source = memory_allocate(1, sizeof *source);
    *source = (struct snapshot_source){
        .worker = worker,
        .origin = origin,
        .size = snapshot_reader_get_size(reader),
        .previous_sequence = previous_sequence,
        .row_sequence = previous_sequence,
        .completed_sequence = previous_sequence,
        .reader = reader,
    };
    return source;
}

static bool fetch_next_batch(void *context, [[maybe_unused]] const struct cancel_token *cancel_token,
                             struct error *error) {
    struct snapshot_source *source = context;
    return snapshot_reader_read_batch(source->reader, &source->next_batch, error);
}

static void take_current_keys(struct snapshot_source *source) {
    struct key_block *block = memory_allocate(1, sizeof *block);
    *block = (struct key_block){
        .first_sequence = source->row_sequence + 1,
        .table_index = source->current_batch.table_index,
        .keys = source->current_batch.keys,
    };
    source->current_batch.keys = (struct buffer){};
    if (source->last_block)
        source->last_block->next = block;
    else
        source->first_block = block;
    source->last_block = block;
}

static void free_first_block(struct snapshot_source *source) {
    struct key_block *block = source->first_block;
    source->first_block = block->next;
    buffer_free(&block->keys);
    free(block);
}

/* Makes the fetched batch the current one, and starts to fetch its successor. */
static enum poll_result swap_batches(struct snapshot_source *source, struct error *error) {
    enum poll_result result =
        worker_poll_operation(source->worker, &source->fetch_task, fetch_next_batch, source, error);
    if (result != POLL_DONE) return result;
    struct row_batch consumed_batch = source->current_batch;
    source->current_batch = source->next_batch;
    source->next_batch = consumed_batch;
    source->is_exhausted = source->current_batch.row_count == 0;
    if (source->is_exhausted) return POLL_DONE;
    take_current_keys(source);
    source->fetch_task = worker_submit_task(source->worker, fetch_next_batch, source, nullptr, NO_TIMEOUT);
    return POLL_DONE;
}

enum item_kind snapshot_source_read_item(struct snapshot_source *source, struct change *change, struct error *error) {
    if (!source->is_exhausted && source->current_batch.row_count == 0) {
        enum poll_result result = swap_batches(source, error);
        if (result != POLL_DONE) return result == POLL_FAILED ? ITEM_FAILED : ITEM_NONE;
    }
    if (source->is_exhausted) return ITEM_END;
    *change = row_batch_take_change(&source->current_batch, source->origin, ++source->row_sequence);
    return ITEM_CHANGE;
}

/* Returns the row_sequence of `position`, limited to the range from the last completed row to the last yielded one. */
static uint64_t clamp_sequence(const struct snapshot_source *source, struct position position) {
    return min_u64(max_u64(position.row_sequence, source->completed_sequence), source->row_sequence);
}

void snapshot_source_record_completed(struct snapshot_source *source, struct position completed) {
    if (!source) return;
    source->completed_sequence = clamp_sequence(source, completed);
    while (source->first_block != source->last_block &&
           source->first_block->next->first_sequence <= source->completed_sequence)
        free_first_block(source);
}

json_t *snapshot_source_create_token(struct snapshot_source *source, struct position position) {
    uint64_t sequence = clamp_sequence(source, position);
    if (sequence == source->previous_sequence)
        return snapshot_reader_create_token(source->reader, 0, (struct slice){}, 0);
    const struct key_block *block = source->first_block;
    while (block->next && block->next->first_sequence <= sequence) block = block->next;
    return snapshot_reader_create_token(source->reader, block->table_index,
                                        row_batch_find_key(&block->keys, sequence - block->first_sequence),
                                        sequence - source->previous_sequence);
}

uint64_t snapshot_source_get_last_sequence(const struct snapshot_source *source) {
    return source->row_sequence;
}

uint64_t snapshot_source_get_row_count(const struct snapshot_source *source) {
    return source->size.resumed_row_count + source->row_sequence - source->previous_sequence;
}

struct backlog snapshot_source_get_backlog(const struct snapshot_source *source, const char *label,
                                           struct position completed) {
    if (!source) return (struct backlog){};
    uint64_t pending_row_count = source->row_sequence - clamp_sequence(source, completed);
    if (source->is_exhausted && pending_row_count == 0) return (struct backlog){};
    uint64_t yielded_row_count = snapshot_source_get_row_count(source);
    uint64_t total = yielded_row_count + source->current_batch.row_count;
    if (!source->is_exhausted)
        total = max_u64(total, source->size.resumed_row_count + source->size.remaining_row_count);
    return (struct backlog){
        .label = label,
        .unit = BACKLOG_ROWS,
        .completed = yielded_row_count - pending_row_count,
        .total = total,
    };
}

void snapshot_source_cancel(struct snapshot_source *source) {
    if (!source) return;
    task_release(source->fetch_task);
    source->fetch_task = nullptr;
}

void snapshot_source_destroy(struct snapshot_source *source) {
    if (!source) return;
    snapshot_source_cancel(source);
    snapshot_reader_destroy(source->reader);
    while (source->first_block) free_first_block(source);
    row_batch_free(&source->current_batch);
    row_batch_free(&source->next_batch);
    free(source);
}
