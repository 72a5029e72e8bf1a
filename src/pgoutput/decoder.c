#include "walrelay/pgoutput/decoder.h"

#include <assert.h>
#include <stdlib.h>

#include "walrelay/base/containers.h"
#include "walrelay/pgoutput/parser.h"

enum table_classification { TABLE_UNCLASSIFIED, TABLE_INCLUDED, TABLE_EXCLUDED };

/* An OID that the server has described: a table or, with no relation, a domain over bytea. */
struct oid_entry {
    uint32_t oid;
    struct relation *relation;
    enum table_classification classification;
    UT_hash_handle hh;
};

struct decoder {
    enum decoder_mode mode;
    struct decoder_stats stats;
    struct position start_position; /* Changes up to this position are dropped. */
    struct position last_position;  /* The position of the latest counted change of the open transaction. */
    bool is_in_transaction;
    struct commit_identity expected_commit; /* Zeroed unless nothing may be yielded before this commit. */
    struct oid_entry *unclassified_table;   /* The table that the last frame is waiting for, or nullptr. */
    size_t next_truncate_index;             /* The next table of a partly decoded Truncate message, or 0. */

    struct oid_entry *tables;
    struct oid_entry *bytea_domains;
    struct relation *message_relation;
    struct buffer message_content; /* The content of the latest logical message, as bytea text. */
    struct pgoutput_tuple_storage storage;
};

static struct oid_entry *find_entry(struct oid_entry *entries, uint32_t oid) {
    struct oid_entry *entry;
    HASH_FIND(hh, entries, &oid, sizeof oid, entry);
    return entry;
}

static struct oid_entry *find_or_add_entry(struct oid_entry **entries, uint32_t oid) {
    struct oid_entry *entry = find_entry(*entries, oid);
    if (entry) return entry;
    entry = memory_allocate(1, sizeof *entry);
    entry->oid = oid;
    HASH_ADD(hh, *entries, oid, sizeof oid, entry);
    return entry;
}

static void destroy_entries(struct oid_entry *entries) {
    struct oid_entry *entry = entries;
    HASH_CLEAR(hh, entries);
    while (entry) {
        struct oid_entry *next = entry->hh.next;
        relation_release(entry->relation);
        free(entry);
        entry = next;
    }
}

/* Takes ownership of `relation`, which replaces any earlier definition of the table. */
static void store_relation(struct decoder *decoder, struct relation *relation) {
    for (size_t i = 0; i < relation->column_count; i++) {
        struct column *column = &relation->columns[i];
        if (find_entry(decoder->bytea_domains, column->type_oid)) column->type_oid = TYPE_BYTEA;
    }
    struct oid_entry *table = find_or_add_entry(&decoder->tables, relation->oid);
    relation_release(table->relation);
    table->relation = relation;
    table->classification = TABLE_UNCLASSIFIED;
}

static enum decode_result reject_message(const char *message_name, const char *problem, struct error *error) {
    pgoutput_set_protocol_error(error, "%s %s", message_name, problem);
    return DECODED_FAILED;
}

static enum decode_result request_classification(struct decoder *decoder, struct oid_entry *table) {
    decoder->unclassified_table = table;
    return DECODED_UNCLASSIFIED_TABLE;
}

static enum decode_result reject_history(const struct decoder *decoder, struct error *error) {
    const struct commit_identity *expected = &decoder->expected_commit;
    if (expected->xid == 0)
        error_set(error, ERROR_ACTION_REQUIRED,
                  "the WAL no longer holds the delivered logical message that ended at " LSN_FORMAT,
                  LSN_FORMAT_ARGS(expected->lsn + 1));
    else
        error_set(error, ERROR_ACTION_REQUIRED,
                  "the WAL no longer holds the delivered commit of transaction %" PRIu32 " at " LSN_FORMAT,
                  expected->xid, LSN_FORMAT_ARGS(expected->lsn));
    error_set_default_cause(error, CAUSE_GAP);
    error_set_code(error, ERROR_CODE_GAP);
    return DECODED_FAILED;
}

/* Compares `commit` with the expected one, and ends the verification if they match. */
static enum decode_result verify_commit(struct decoder *decoder, struct commit_identity commit, struct error *error) {
    if (commit.lsn < decoder->expected_commit.lsn) return DECODED_NOTHING;
    if (!commit_identity_equals(commit, decoder->expected_commit)) return reject_history(decoder, error);
    decoder->expected_commit = (struct commit_identity){};
    return DECODED_NOTHING;
}

static int64_t get_commit_time_us(const struct decoder *decoder) {
    return (int64_t)(decoder->stats.commit_time_us + POSTGRES_EPOCH_US);
}

static enum decode_result yield_boundary(struct decoder *decoder, uint64_t lsn, struct change *change) {
    if (decoder_is_verifying(decoder)) return DECODED_NOTHING;
    decoder->stats.received_lsn = max_u64(decoder->stats.received_lsn, lsn);
    change->position = (struct position){.commit_lsn = lsn};
    return DECODED_BOUNDARY;
}

static enum decode_result decode_keepalive(struct decoder *decoder, const struct pgoutput_message *message,
                                           struct change *change, struct error *error) {
    uint64_t lsn = message->keepalive.wal_end_lsn;
    if (message->keepalive.is_reply_requested) decoder->stats.is_reply_requested = true;
    if (decoder_is_verifying(decoder) && lsn > decoder->expected_commit.lsn) return reject_history(decoder, error);
    /* A start position with an ordinal lies inside a transaction, which the server has yet to send again. */
    bool is_resuming_transaction = decoder->start_position.ordinal > 0 && lsn <= decoder->start_position.commit_lsn;
    if (decoder->is_in_transaction || is_resuming_transaction) return DECODED_NOTHING;
    decoder->stats.lag_us = 0;
    return yield_boundary(decoder, lsn, change);
}

static enum decode_result decode_begin(struct decoder *decoder, const struct pgoutput_message *message,
                                       struct error *error) {
    if (decoder->is_in_transaction) return reject_message("Begin message", "inside a transaction", error);
    if (message->begin.commit_lsn < decoder->stats.received_lsn)
        return reject_message("Begin message", "has a commit LSN before the last received LSN", error);
    decoder->is_in_transaction = true;
    decoder->last_position = (struct position){.commit_lsn = message->begin.commit_lsn};
    decoder->stats.xid = message->begin.xid;
    decoder->stats.commit_time_us = (uint64_t)message->begin.commit_time_us;
    if (!decoder_is_verifying(decoder)) return DECODED_NOTHING;
    struct commit_identity commit = {
        .lsn = message->begin.commit_lsn,
        .time_us = get_commit_time_us(decoder),
        .xid = message->begin.xid,
    };
    return verify_commit(decoder, commit, error);
}

static enum decode_result decode_commit(struct decoder *decoder, const struct pgoutput_message *message,
                                        struct change *change, struct error *error) {
    uint64_t commit_lsn = decoder->last_position.commit_lsn;
    if (!decoder->is_in_transaction || message->commit.commit_lsn != commit_lsn ||
        message->commit.end_lsn <= commit_lsn)
        return reject_message("Commit message", "does not match a Begin", error);
    decoder->is_in_transaction = false;
    return yield_boundary(decoder, message->commit.end_lsn, change);
}

/* Gives `change` the next ordinal of the open transaction. Returns false if `change` is to be dropped. */
static bool assign_position(struct decoder *decoder, const struct pgoutput_message *message, struct change *change) {
    decoder->last_position.ordinal++;
    change->position = decoder->last_position;
    decoder->stats.lag_us = (int64_t)((uint64_t)message->send_time_us - decoder->stats.commit_time_us);
    return position_is_before(decoder->start_position, change->position);
}

/* Fills all of `change` except its tuples. */
static enum decode_result yield_table_change(struct decoder *decoder, const struct pgoutput_message *message,
                                             enum change_operation operation, struct oid_entry *table,
                                             struct change *change) {
    if (table->classification == TABLE_UNCLASSIFIED) return request_classification(decoder, table);
    *change = (struct change){
        .operation = operation,
        .origin = ORIGIN_WAL,
        .xid = decoder->stats.xid,
        .relation = table->relation,
        .change_lsn = message->wal_start_lsn,
        .commit_time_us = get_commit_time_us(decoder),
    };
    /* Changes of excluded tables get ordinals too, so that a position is independent of the table selection. */
    bool is_new = assign_position(decoder, message, change);
    if (table->classification == TABLE_EXCLUDED) {
        decoder->stats.ignored_row_count++;
        return DECODED_NOTHING;
    }
    return is_new ? DECODED_CHANGE : DECODED_NOTHING;
}

static enum decode_result decode_row(struct decoder *decoder, const struct pgoutput_message *message,
                                     enum change_operation operation, const char *message_name, struct change *change,
                                     struct error *error) {
    if (!decoder->is_in_transaction) return reject_message(message_name, "outside a transaction", error);
    struct oid_entry *table = find_entry(decoder->tables, message->row.relation_oid);
    if (!table || table->relation->column_count != message->row.column_count)
        return reject_message(message_name, "does not match a Relation", error);
    enum decode_result result = yield_table_change(decoder, message, operation, table, change);
    change->before = message->row.before;
    change->after = message->row.after;
    return result;
}

static enum decode_result decode_update(struct decoder *decoder, const struct pgoutput_message *message,
                                        struct change *change, struct error *error) {
    if (decoder->mode == DECODER_INSERTS) return DECODED_NOTHING;
    if (decoder->mode == DECODER_ALL_CHANGES)
        return decode_row(decoder, message, CHANGE_UPDATE, "Update message", change, error);
    struct oid_entry *table = find_entry(decoder->tables, message->row.relation_oid);
    if (!table) return reject_message("Update message", "does not match a Relation", error);
    if (table->classification == TABLE_UNCLASSIFIED) return request_classification(decoder, table);
    change->relation = table->relation;
    return table->classification == TABLE_INCLUDED ? DECODED_IGNORED_UPDATE : DECODED_NOTHING;
}

/* Decodes the table at `index` of a Truncate message. The caller repeats the frame for each remaining table. */
static enum decode_result decode_truncate(struct decoder *decoder, const struct pgoutput_message *message, size_t index,
                                          struct change *change, struct error *error) {
    if (!decoder->is_in_transaction) return reject_message("Truncate message", "outside a transaction", error);
    size_t relation_count = message->truncate.relation_count;
    if (index >= relation_count) return DECODED_NOTHING;
    struct oid_entry *table = find_entry(decoder->tables, pgoutput_get_truncated_oid(message, index));
    if (!table) return reject_message("Truncate message", "does not match a Relation", error);
    enum decode_result result = yield_table_change(decoder, message, CHANGE_TRUNCATE, table, change);
    size_t next_index = result == DECODED_UNCLASSIFIED_TABLE ? index : index + 1;
    if (next_index < relation_count) decoder->next_truncate_index = next_index;
    return result;
}

static enum decode_result decode_logical_message(struct decoder *decoder, const struct pgoutput_message *message,
                                                 struct change *change, struct error *error) {
    uint64_t end_lsn = message->logical_message.end_lsn;
    if (message->logical_message.is_transactional != decoder->is_in_transaction)
        return reject_message("Message", "does not match its transaction", error);
    if (!decoder->is_in_transaction && end_lsn <= decoder->stats.received_lsn) return DECODED_NOTHING;
    struct slice *values = decoder->storage.after.values;
    values[0] = slice_from_string(message->logical_message.prefix);
    values[1] = bytea_encode(message->logical_message.content, &decoder->message_content);
    *change = (struct change){
        .operation = CHANGE_MESSAGE,
        .origin = ORIGIN_WAL,
        .relation = decoder->message_relation,
        .after = {.values = values},
        .change_lsn = message->wal_start_lsn,
    };
    if (decoder->is_in_transaction) {
        change->xid = decoder->stats.xid;
        change->commit_time_us = get_commit_time_us(decoder);
        return assign_position(decoder, message, change) ? DECODED_CHANGE : DECODED_NOTHING;
    }
    /* A non-transactional message has the position of a boundary: once end_lsn is confirmed, it is not sent again. */
    change->position = (struct position){.commit_lsn = end_lsn};
    if (decoder_is_verifying(decoder)) {
        if (verify_commit(decoder, commit_identity_from_change(change), error) == DECODED_FAILED) return DECODED_FAILED;
        return yield_boundary(decoder, end_lsn, change);
    }
    decoder->stats.commit_time_us = (uint64_t)message->send_time_us;
    yield_boundary(decoder, end_lsn, change);
    return DECODED_CHANGE;
}

enum decode_result decoder_decode_frame(struct decoder *decoder, struct slice frame, struct change *change,
                                        struct error *error) {
    size_t truncate_index = decoder->next_truncate_index;
    decoder->next_truncate_index = 0;
    decoder->unclassified_table = nullptr;
    struct pgoutput_message message;
    if (!pgoutput_parse_frame(frame, &decoder->storage, &message, error)) return DECODED_FAILED;

    switch (message.kind) {
    case PGOUTPUT_KEEPALIVE:
        return decode_keepalive(decoder, &message, change, error);
    case PGOUTPUT_BEGIN:
        return decode_begin(decoder, &message, error);
    case PGOUTPUT_COMMIT:
        return decode_commit(decoder, &message, change, error);
    case PGOUTPUT_INSERT:
        return decode_row(decoder, &message, CHANGE_INSERT, "Insert message", change, error);
    case PGOUTPUT_UPDATE:
        return decode_update(decoder, &message, change, error);
    case PGOUTPUT_DELETE:
        if (decoder->mode != DECODER_ALL_CHANGES) return DECODED_NOTHING;
        return decode_row(decoder, &message, CHANGE_DELETE, "Delete message", change, error);
    case PGOUTPUT_TRUNCATE:
        if (decoder->mode != DECODER_ALL_CHANGES) return DECODED_NOTHING;
        return decode_truncate(decoder, &message, truncate_index, change, error);
    case PGOUTPUT_LOGICAL_MESSAGE:
        return decode_logical_message(decoder, &message, change, error);
    case PGOUTPUT_RELATION:
        store_relation(decoder, message.relation);
        break;
    case PGOUTPUT_TYPE:
        if (message.type.is_bytea) find_or_add_entry(&decoder->bytea_domains, message.type.oid);
        break;
    case PGOUTPUT_ORIGIN:
        break;
    }
    return DECODED_NOTHING;
}

struct decoder *decoder_create(struct position start, enum decoder_mode mode) {
    struct decoder *decoder = memory_allocate(1, sizeof *decoder);
    decoder->mode = mode;
    decoder->start_position = start;
    decoder->stats.received_lsn = start.commit_lsn;
    decoder->message_relation = relation_create(MESSAGE_SCHEMA, MESSAGE_TABLE);
    relation_add_column(decoder->message_relation, MESSAGE_PREFIX_COLUMN, TYPE_TEXT);
    relation_add_column(decoder->message_relation, MESSAGE_CONTENT_COLUMN, TYPE_BYTEA);
    return decoder;
}

uint64_t decoder_expect_commit(struct decoder *decoder, struct commit_identity commit, uint64_t slot_lsn) {
    assert(commit.lsn != 0 && decoder->start_position.commit_lsn >= commit.lsn);
    decoder->expected_commit = commit;
    decoder->stats.received_lsn = commit_identity_get_decoding_lsn(commit, slot_lsn);
    return decoder->stats.received_lsn;
}

bool decoder_is_verifying(const struct decoder *decoder) {
    return decoder->expected_commit.lsn != 0;
}

void decoder_destroy(struct decoder *decoder) {
    if (!decoder) return;
    relation_release(decoder->message_relation);
    buffer_free(&decoder->message_content);
    destroy_entries(decoder->tables);
    destroy_entries(decoder->bytea_domains);
    free(decoder);
}

bool decoder_needs_same_frame(const struct decoder *decoder) {
    return decoder->unclassified_table || decoder->next_truncate_index > 0;
}

struct relation *decoder_get_unclassified_relation(const struct decoder *decoder) {
    assert(decoder->unclassified_table);
    return decoder->unclassified_table->relation;
}

void decoder_classify_relation(struct decoder *decoder, bool is_included) {
    assert(decoder->unclassified_table);
    decoder->unclassified_table->classification = is_included ? TABLE_INCLUDED : TABLE_EXCLUDED;
}

uint64_t decoder_restart(struct decoder *decoder) {
    struct position decoded_position = {.commit_lsn = decoder->stats.received_lsn};
    if (decoder->is_in_transaction) decoded_position = decoder->last_position;
    if (position_is_before(decoder->start_position, decoded_position)) decoder->start_position = decoded_position;
    decoder->is_in_transaction = false;
    decoder->unclassified_table = nullptr;
    decoder->next_truncate_index = 0;
    return decoder_is_verifying(decoder) ? decoder->stats.received_lsn : decoder->start_position.commit_lsn;
}

const struct decoder_stats *decoder_get_stats(const struct decoder *decoder) {
    return &decoder->stats;
}

void decoder_clear_reply_request(struct decoder *decoder) {
    decoder->stats.is_reply_requested = false;
}
