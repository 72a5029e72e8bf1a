/* Yields the rows of a snapshot_reader on the loop, without blocking: a worker fetches the next batch while the current
 * one is consumed. The initial snapshot, recovery, polling and `replay` all read through it. Loop thread only. */
#pragma once

#include "walrelay/async/worker.h"
#include "walrelay/model/backlog.h"
#include "walrelay/snapshot/snapshot_reader.h"

struct snapshot_source;

/* Takes ownership of `reader`, which must not have been read. Borrows `worker`, which must be the only user of the
 * reader's connection, and whose cancel token that connection must have. The first row has the row_sequence
 * `previous_sequence` + 1. */
[[nodiscard]] [[gnu::returns_nonnull]] struct snapshot_source *snapshot_source_create(struct worker *worker,
                                                                                      struct snapshot_reader *reader,
                                                                                      enum change_origin origin,
                                                                                      uint64_t previous_sequence);
/* Returns ITEM_CHANGE, whose `change` is borrowed until the next call; ITEM_NONE while a batch is being fetched;
 * ITEM_END after the last row; or ITEM_FAILED. */
[[nodiscard]] enum item_kind snapshot_source_read_item(struct snapshot_source *source, struct change *change,
                                                       struct error *error);
/* Frees the sort keys of the rows before `completed`, which are delivered. The caller must call it regularly. Accepts
 * nullptr. */
void snapshot_source_record_completed(struct snapshot_source *source, struct position completed);
/* Returns a new JSON object of a few hundred bytes per table, with which snapshot_reader_open continues after the row
 * at `position`, or after the last completed row if that is later. Before the first row it holds the key ranges. */
[[nodiscard]] json_t *snapshot_source_create_token(struct snapshot_source *source, struct position position);
/* The row_sequence of the row that was yielded last, or `previous_sequence`. It is final after ITEM_END. */
[[nodiscard]] uint64_t snapshot_source_get_last_sequence(const struct snapshot_source *source);
/* The number of rows that were yielded, including those before a resume. */
[[nodiscard]] uint64_t snapshot_source_get_row_count(const struct snapshot_source *source);
/* The progress through the rows, including those before a resume, given that all up to `completed` are delivered. The
 * total may be an estimate. `label` is a string literal. Zeroed when every row is delivered, or `source` is nullptr. */
[[nodiscard]] struct backlog snapshot_source_get_backlog(const struct snapshot_source *source, const char *label,
                                                         struct position completed);
/* Cancels the fetch that is in progress; no row may be read afterwards. Idempotent, and accepts nullptr. */
void snapshot_source_cancel(struct snapshot_source *source);
/* Call it after ITEM_END, or after snapshot_source_cancel once the worker is idle. Accepts nullptr. */
void snapshot_source_destroy(struct snapshot_source *source);
