#include "walrelay/pgoutput/decoder.h"

#include "support/frames.h"
#include "support/suite.h"

constexpr uint32_t OUTBOX_OID = 1;
constexpr uint32_t AUDIT_OID = 2;
constexpr uint32_t DOMAIN_OID = 70000;
constexpr size_t MAX_FRAMES = 10;

#define BEGIN(commit) {.kind = FRAME_BEGIN, .lsn = (commit)}
#define IDENTIFIED_BEGIN(commit, id, time) {.kind = FRAME_BEGIN, .lsn = (commit), .xid = (id), .commit_time_us = (time)}
#define COMMIT(commit, end) {.kind = FRAME_COMMIT, .lsn = (commit), .end_lsn = (end)}
#define KEEPALIVE(wal_end) {.kind = FRAME_KEEPALIVE, .lsn = (wal_end)}
#define RELATION(table, table_name, ...)                                                                               \
    {.kind = FRAME_RELATION, .oid = (table), .schema = "public", .name = (table_name), FRAME_COLUMNS(__VA_ARGS__)}
#define INSERT(table, ...) {.kind = FRAME_INSERT, .oid = (table), FRAME_VALUES(__VA_ARGS__)}
#define UPDATE(table) {.kind = FRAME_UPDATE, .oid = (table), FRAME_VALUES(SQL_NULL)}
#define DELETE(table, ...) {.kind = FRAME_DELETE, .oid = (table), FRAME_VALUES(__VA_ARGS__)}
#define MESSAGE(end, transactional)                                                                                    \
    {.kind = FRAME_MESSAGE, .lsn = (end), .is_transactional = (transactional), .name = "p", .bytes = BYTES("\0a")}
#define DATA(literal) {.kind = FRAME_DATA, .bytes = BYTES(literal)}
/* Truncates AUDIT_OID, then OUTBOX_OID. */
#define TRUNCATE_BOTH DATA("T\0\0\0\2\0\0\0\0\2\0\0\0\1")
#define MESSAGE_ROW ":message(prefix=p,content:bytea=\\x0061)"
#define OUTBOX_RELATION RELATION(OUTBOX_OID, "outbox", FRAME_COLUMN("id", TYPE_TEXT))
#define AUDIT_RELATION RELATION(AUDIT_OID, "audit", FRAME_COLUMN("id", TYPE_TEXT))
#define EVENT(id) INSERT(OUTBOX_OID, BYTES(id))

/* The output has "outbox?" for an unclassified table, "100.1(id=a)" for an insert, "100.1:delete old(id=a)" for another
 * change, "outbox!" for an ignored update, and "|110" for a boundary. */
static const struct script {
    const char *name;
    struct position start;
    enum decoder_mode mode;
    struct frame frames[MAX_FRAMES];
    const char *expected_output;
    uint64_t received_lsn;
    uint64_t ignored_row_count;
    const char *expected_error; /* For the last frame. */
} scripts[] = {
    {.name = "ordinals count within a transaction, and the boundary is the end of its commit",
     .frames = {BEGIN(100), OUTBOX_RELATION, EVENT("a"), EVENT("b"), COMMIT(100, 110)},
     .expected_output = "outbox? 100.1(id=a) 100.2(id=b) |110",
     .received_lsn = 110},
    {.name = "a commit may start where the last one ended",
     .frames = {BEGIN(100), OUTBOX_RELATION, EVENT("a"), COMMIT(100, 110), BEGIN(110), EVENT("b"), COMMIT(110, 120)},
     .expected_output = "outbox? 100.1(id=a) |110 110.1(id=b) |120",
     .received_lsn = 120},
    {.name = "an empty transaction is a boundary",
     .frames = {BEGIN(100), COMMIT(100, 110)},
     .expected_output = "|110",
     .received_lsn = 110},
    {.name = "a keepalive between transactions is a boundary",
     .frames = {KEEPALIVE(50), KEEPALIVE(100), BEGIN(100), COMMIT(100, 110)},
     .expected_output = "|50 |100 |110",
     .received_lsn = 110},
    {.name = "a keepalive inside a transaction is not a boundary",
     .frames = {BEGIN(100), OUTBOX_RELATION, EVENT("a"), KEEPALIVE(100), EVENT("b")},
     .expected_output = "outbox? 100.1(id=a) 100.2(id=b)"},
    {.name = "a keepalive before the start does not lower the received LSN",
     .start = {.commit_lsn = 100},
     .frames = {KEEPALIVE(40)},
     .expected_output = "|40",
     .received_lsn = 100},
    {.name = "resuming at a boundary drops nothing",
     .start = {.commit_lsn = 100},
     .frames = {BEGIN(100), OUTBOX_RELATION, EVENT("a")},
     .expected_output = "outbox? 100.1(id=a)",
     .received_lsn = 100},
    {.name = "resuming inside a transaction drops only its delivered rows",
     .start = {.commit_lsn = 100, .ordinal = 2},
     .frames = {BEGIN(100), OUTBOX_RELATION, EVENT("a"), EVENT("b"), EVENT("c"), COMMIT(100, 110), BEGIN(120),
                EVENT("d")},
     .expected_output = "outbox? 100.3(id=c) |110 120.1(id=d)",
     .received_lsn = 110},
    {.name = "a keepalive before the resumed transaction is not a boundary",
     .start = {.commit_lsn = 100, .ordinal = 1},
     .frames = {KEEPALIVE(40), KEEPALIVE(100), BEGIN(100), COMMIT(100, 110), KEEPALIVE(120)},
     .expected_output = "|110 |120",
     .received_lsn = 120},
    {.name = "resuming after a transaction's last row still yields its end",
     .start = {.commit_lsn = 100, .ordinal = 1},
     .frames = {BEGIN(100), OUTBOX_RELATION, EVENT("a"), COMMIT(100, 110)},
     .expected_output = "outbox? |110",
     .received_lsn = 110},
    {.name = "rows of excluded tables get ordinals and are counted",
     .frames = {BEGIN(100), AUDIT_RELATION, INSERT(AUDIT_OID, BYTES("x")), OUTBOX_RELATION, EVENT("a"),
                INSERT(AUDIT_OID, BYTES("y")), EVENT("b")},
     .expected_output = "audit? outbox? 100.2(id=a) 100.4(id=b)",
     .ignored_row_count = 2},
    {.name = "updates get no ordinal",
     .frames = {BEGIN(100), OUTBOX_RELATION, UPDATE(OUTBOX_OID), EVENT("a")},
     .expected_output = "outbox? 100.1(id=a)"},
    {.name = "an update is reported only for an included table, and gets no ordinal",
     .mode = DECODER_INSERTS_REPORT_UPDATES,
     .frames = {BEGIN(100), OUTBOX_RELATION, UPDATE(OUTBOX_OID), AUDIT_RELATION, UPDATE(AUDIT_OID), EVENT("a")},
     .expected_output = "outbox? outbox! audit? 100.1(id=a)"},
    {.name = "a transactional message gets an ordinal",
     .frames = {BEGIN(100), OUTBOX_RELATION, EVENT("a"), MESSAGE(90, true), EVENT("b")},
     .expected_output = "outbox? 100.1(id=a) 100.2" MESSAGE_ROW " 100.3(id=b)"},
    {.name = "resuming drops a transaction's delivered messages",
     .start = {.commit_lsn = 100, .ordinal = 1},
     .frames = {BEGIN(100), MESSAGE(80, true), MESSAGE(90, true)},
     .expected_output = "100.2" MESSAGE_ROW,
     .received_lsn = 100},
    {.name = "a non-transactional message is positioned at the end of its WAL record",
     .frames = {MESSAGE(100, false), BEGIN(100), MESSAGE(90, true)},
     .expected_output = "100.0" MESSAGE_ROW " 100.1" MESSAGE_ROW,
     .received_lsn = 100},
    {.name = "a non-transactional message that ends at the start is dropped",
     .start = {.commit_lsn = 100},
     .frames = {MESSAGE(100, false), MESSAGE(101, false)},
     .expected_output = "101.0" MESSAGE_ROW,
     .received_lsn = 101},
    {.name = "a table without rows needs no classification",
     .frames = {BEGIN(100), AUDIT_RELATION, COMMIT(100, 110)},
     .expected_output = "|110",
     .received_lsn = 110},
    {.name = "an altered table is classified again, and has its new columns",
     .frames = {BEGIN(100), OUTBOX_RELATION, EVENT("a"),
                RELATION(OUTBOX_OID, "outbox", FRAME_COLUMN("note", TYPE_TEXT), FRAME_COLUMN("id", TYPE_TEXT)),
                INSERT(OUTBOX_OID, SQL_NULL, BYTES("b"))},
     .expected_output = "outbox? 100.1(id=a) outbox? 100.2(note=NULL,id=b)"},
    {.name = "an excluded table can be included after a rename",
     .frames = {BEGIN(100), AUDIT_RELATION, INSERT(AUDIT_OID, BYTES("x")),
                RELATION(AUDIT_OID, "outbox", FRAME_COLUMN("id", TYPE_TEXT)), INSERT(AUDIT_OID, BYTES("a"))},
     .expected_output = "audit? outbox? 100.2(id=a)",
     .ignored_row_count = 1},
    {.name = "a domain over bytea is bytea",
     .frames = {BEGIN(100),
                {.kind = FRAME_TYPE, .oid = DOMAIN_OID, .schema = "", .name = "bytea"},
                RELATION(OUTBOX_OID, "outbox", FRAME_COLUMN("payload", DOMAIN_OID)),
                EVENT("\\x00")},
     .expected_output = "outbox? 100.1(payload:bytea=\\x00)"},
    {.name = "another domain keeps its type",
     .frames = {BEGIN(100),
                {.kind = FRAME_TYPE, .oid = DOMAIN_OID, .schema = "", .name = "jsonb"},
                RELATION(OUTBOX_OID, "outbox", FRAME_COLUMN("payload", DOMAIN_OID)),
                EVENT("{}")},
     .expected_output = "outbox? 100.1(payload={})"},
    {.name = "deletes and truncates get no ordinal",
     .mode = DECODER_INSERTS_REPORT_UPDATES,
     .frames = {BEGIN(100), OUTBOX_RELATION, DELETE(OUTBOX_OID, BYTES("x")), TRUNCATE_BOTH, EVENT("a")},
     .expected_output = "outbox? 100.1(id=a)"},
    {.name = "all operations get ordinals when all changes are decoded",
     .mode = DECODER_ALL_CHANGES,
     .frames = {BEGIN(100), OUTBOX_RELATION, EVENT("a"), UPDATE(OUTBOX_OID), DELETE(OUTBOX_OID, BYTES("a")),
                MESSAGE(90, true)},
     .expected_output = "outbox? 100.1(id=a) 100.2:update(id=NULL) 100.3:delete old(id=a) 100.4" MESSAGE_ROW},
    {.name = "an update keeps its old row",
     .mode = DECODER_ALL_CHANGES,
     .frames = {BEGIN(100), OUTBOX_RELATION, DATA("U\0\0\0\1K\0\1t\0\0\0\1xN\0\1t\0\0\0\1y")},
     .expected_output = "outbox? 100.1:update old(id=x)(id=y)"},
    {.name = "a truncate is one change for each table",
     .mode = DECODER_ALL_CHANGES,
     .frames = {BEGIN(100), OUTBOX_RELATION, RELATION(AUDIT_OID, "outbox", FRAME_COLUMN("id", TYPE_TEXT)),
                TRUNCATE_BOTH, EVENT("a")},
     .expected_output = "outbox? 100.1:truncate outbox? 100.2:truncate 100.3(id=a)"},
    {.name = "a truncate of an excluded table gets an ordinal",
     .mode = DECODER_ALL_CHANGES,
     .frames = {BEGIN(100), OUTBOX_RELATION, AUDIT_RELATION, TRUNCATE_BOTH, TRUNCATE_BOTH},
     .expected_output = "audit? outbox? 100.2:truncate 100.4:truncate",
     .ignored_row_count = 2},
    {.name = "resuming inside a truncate drops only its delivered tables",
     .mode = DECODER_ALL_CHANGES,
     .start = {.commit_lsn = 100, .ordinal = 1},
     .frames = {BEGIN(100), OUTBOX_RELATION, RELATION(AUDIT_OID, "outbox", FRAME_COLUMN("id", TYPE_TEXT)),
                TRUNCATE_BOTH},
     .expected_output = "outbox? outbox? 100.2:truncate",
     .received_lsn = 100},

    {.name = "delete outside a transaction",
     .mode = DECODER_ALL_CHANGES,
     .frames = {OUTBOX_RELATION, DELETE(OUTBOX_OID, SQL_NULL)},
     .expected_error = "Delete message outside a transaction"},
    {.name = "truncate of a table without a Relation message",
     .mode = DECODER_ALL_CHANGES,
     .frames = {BEGIN(100), TRUNCATE_BOTH},
     .expected_error = "Truncate message does not match a Relation"},
    {.name = "begin twice", .frames = {BEGIN(100), BEGIN(120)}, .expected_error = "Begin message inside a transaction"},
    {.name = "begin before a keepalive",
     .frames = {KEEPALIVE(101), BEGIN(100)},
     .expected_output = "|101",
     .received_lsn = 101,
     .expected_error = "Begin message has a commit LSN before the last received LSN"},
    {.name = "begin before the start",
     .start = {.commit_lsn = 101},
     .frames = {BEGIN(100)},
     .received_lsn = 101,
     .expected_error = "Begin message has a commit LSN before the last received LSN"},
    {.name = "commit without begin",
     .frames = {COMMIT(100, 110)},
     .expected_error = "Commit message does not match a Begin"},
    {.name = "commit twice",
     .frames = {BEGIN(100), COMMIT(100, 110), COMMIT(100, 120)},
     .expected_output = "|110",
     .received_lsn = 110,
     .expected_error = "Commit message does not match a Begin"},
    {.name = "commit of another transaction",
     .frames = {BEGIN(100), COMMIT(105, 110)},
     .expected_error = "Commit message does not match a Begin"},
    {.name = "commit that ends where it starts",
     .frames = {BEGIN(100), COMMIT(100, 100)},
     .expected_error = "Commit message does not match a Begin"},
    {.name = "insert outside a transaction",
     .frames = {OUTBOX_RELATION, EVENT("a")},
     .expected_error = "Insert message outside a transaction"},
    {.name = "insert into a table without a Relation message",
     .frames = {BEGIN(100), EVENT("a")},
     .expected_error = "Insert message does not match a Relation"},
    {.name = "insert with an extra column",
     .frames = {BEGIN(100), OUTBOX_RELATION, INSERT(OUTBOX_OID, BYTES("a"), BYTES("b"))},
     .expected_error = "Insert message does not match a Relation"},
    {.name = "a reported update of a table without a Relation message",
     .mode = DECODER_INSERTS_REPORT_UPDATES,
     .frames = {BEGIN(100), UPDATE(OUTBOX_OID)},
     .expected_error = "Update message does not match a Relation"},
    {.name = "transactional message outside a transaction",
     .frames = {MESSAGE(90, true)},
     .expected_error = "Message does not match its transaction"},
    {.name = "non-transactional message inside a transaction",
     .frames = {BEGIN(100), MESSAGE(90, false)},
     .expected_error = "Message does not match its transaction"},
    {.name = "a truncated commit is not a boundary",
     .frames = {BEGIN(100), {.kind = FRAME_DATA, .bytes = BYTES("C\0\0")}},
     .expected_error = "Commit message is truncated"},
};

static void format_tuple(const struct relation *relation, struct tuple tuple, struct buffer *output) {
    if (!tuple.values) return;
    for (size_t i = 0; i < relation->column_count; i++) {
        const struct column *column = &relation->columns[i];
        buffer_printf(output, "%c%s%s=%.*s", i ? ',' : '(', column->name,
                      column->type_oid == TYPE_BYTEA ? ":bytea" : "", SLICE_FORMAT_ARGS(tuple.values[i]));
    }
    buffer_append_string(output, ")");
}

static void format_change(const struct change *change, struct buffer *output) {
    static const char *const operation_labels[] = {
        [CHANGE_INSERT] = "",          [CHANGE_UPDATE] = ":update",
        [CHANGE_DELETE] = ":delete",   [CHANGE_TRUNCATE] = ":truncate",
        [CHANGE_MESSAGE] = ":message",
    };
    assert_int_equal(change->origin, ORIGIN_WAL);
    assert_int_equal(change->position.row_sequence, 0);
    buffer_printf(output, " %" PRIu64 ".%" PRIu64 "%s%s", change->position.commit_lsn, change->position.ordinal,
                  operation_labels[change->operation], change->before.values ? " old" : "");
    format_tuple(change->relation, change->before, output);
    format_tuple(change->relation, change->after, output);
}

/* Includes only the tables that are named "outbox". */
static void classify_relation(struct decoder *decoder, const struct frame *frame, struct buffer *output) {
    const struct relation *relation = decoder_get_unclassified_relation(decoder);
    if (frame->kind != FRAME_DATA) assert_int_equal(relation->oid, frame->oid);
    buffer_printf(output, " %s?", relation->name);
    decoder_classify_relation(decoder, strcmp(relation->name, "outbox") == 0);
}

/* Decodes `frame` as often as the decoder requires, appends the results to `output`, and returns the last one. */
static enum decode_result decode_frame(struct decoder *decoder, const struct frame *frame, struct buffer *output,
                                       struct error *error) {
    struct buffer bytes = {};
    frame_encode(frame, &bytes);
    enum decode_result result;
    do {
        struct change change;
        result = decoder_decode_frame(decoder, buffer_get_slice(&bytes), &change, error);
        if (result == DECODED_UNCLASSIFIED_TABLE) classify_relation(decoder, frame, output);
        if (result == DECODED_CHANGE) format_change(&change, output);
        if (result == DECODED_IGNORED_UPDATE) buffer_printf(output, " %s!", change.relation->name);
        if (result == DECODED_BOUNDARY) {
            assert_int_equal(change.position.ordinal, 0);
            buffer_printf(output, " |%" PRIu64, change.position.commit_lsn);
        }
    } while (decoder_needs_same_frame(decoder));
    buffer_free(&bytes);
    return result;
}

static void check_script(void **state) {
    const struct script *script = *state;
    struct decoder *decoder = decoder_create(script->start, script->mode);
    struct buffer output = {};
    struct error error = {};
    for (const struct frame *frame = script->frames; frame->kind != FRAME_NONE; frame++) {
        bool should_fail = script->expected_error && frame[1].kind == FRAME_NONE;
        assert_int_equal(decode_frame(decoder, frame, &output, &error) == DECODED_FAILED, should_fail);
    }
    assert_nullable_string(output.len ? output.data + 1 : nullptr, script->expected_output);
    assert_int_equal(decoder_get_stats(decoder)->received_lsn, script->received_lsn);
    assert_int_equal(decoder_get_stats(decoder)->ignored_row_count, script->ignored_row_count);
    struct error expected = {};
    if (script->expected_error)
        error_set(&expected, ERROR_ACTION_REQUIRED, "the replication stream is corrupt: %s", script->expected_error);
    assert_string_equal(error.message, expected.message);
    assert_int_equal(error.kind, expected.kind);
    buffer_free(&output);
    decoder_destroy(decoder);
}

#define LAST_COMMIT {.lsn = 100, .time_us = POSTGRES_EPOCH_US + 5, .xid = 7}
/* The hash is that of MESSAGE. It is stored in checkpoints, so it must not change. */
#define LAST_MESSAGE {.lsn = 99, .content_hash = MESSAGE_HASH}
constexpr uint32_t MESSAGE_HASH = 0xde8a1725;
constexpr uint64_t SLOT_LSN = 50;

static const char commit_gap_message[] = "the WAL no longer holds the delivered commit of transaction 7 at 0/64";
static const char message_gap_message[] = "the WAL no longer holds the delivered logical message that ended at 0/64";

static const struct verification {
    const char *name;
    struct commit_identity last_commit;
    uint64_t ordinal; /* Not 0 for a checkpoint inside the transaction of `last_commit`. */
    struct frame frames[MAX_FRAMES];
    const char *expected_output;
    const char *expected_error; /* For the last frame. */
} verifications[] = {
    {.name = "the verified transaction is dropped, and later ones are yielded",
     .last_commit = LAST_COMMIT,
     .frames = {KEEPALIVE(60), KEEPALIVE(100), IDENTIFIED_BEGIN(100, 7, 5), OUTBOX_RELATION, EVENT("a"),
                COMMIT(100, 110), BEGIN(110), EVENT("b")},
     .expected_output = "outbox? |110 110.1(id=b)"},
    {.name = "the verified transaction resumes after its delivered rows",
     .last_commit = LAST_COMMIT,
     .ordinal = 1,
     .frames = {IDENTIFIED_BEGIN(100, 7, 5), OUTBOX_RELATION, EVENT("a"), EVENT("b")},
     .expected_output = "outbox? 100.2(id=b)"},
    {.name = "a commit with another time is a gap",
     .last_commit = LAST_COMMIT,
     .frames = {IDENTIFIED_BEGIN(100, 7, 6)},
     .expected_error = commit_gap_message},
    {.name = "a commit with another xid is a gap",
     .last_commit = LAST_COMMIT,
     .frames = {IDENTIFIED_BEGIN(100, 8, 5)},
     .expected_error = commit_gap_message},
    {.name = "a later commit is a gap",
     .last_commit = LAST_COMMIT,
     .frames = {IDENTIFIED_BEGIN(108, 7, 5)},
     .expected_error = commit_gap_message},
    {.name = "a keepalive past the commit is a gap",
     .last_commit = LAST_COMMIT,
     .frames = {KEEPALIVE(101)},
     .expected_error = commit_gap_message},
    {.name = "a non-transactional message past the commit is a gap",
     .last_commit = LAST_COMMIT,
     .frames = {MESSAGE(101, false)},
     .expected_error = commit_gap_message},
    {.name = "nothing before a verified message is yielded",
     .last_commit = LAST_MESSAGE,
     .frames = {BEGIN(60), OUTBOX_RELATION, EVENT("a"), COMMIT(60, 70), MESSAGE(80, false), KEEPALIVE(90),
                MESSAGE(100, false), MESSAGE(110, false)},
     .expected_output = "outbox? |100 110.0" MESSAGE_ROW},
    {.name = "a message with other content is a gap",
     .last_commit = LAST_MESSAGE,
     .frames = {{.kind = FRAME_MESSAGE, .lsn = 100, .name = "p", .bytes = BYTES("\0b")}},
     .expected_error = message_gap_message},
    {.name = "a commit after the missing message is a gap",
     .last_commit = LAST_MESSAGE,
     .frames = {BEGIN(100)},
     .expected_error = message_gap_message},
    {.name = "a keepalive at the end of the missing message is a gap",
     .last_commit = LAST_MESSAGE,
     .frames = {KEEPALIVE(100)},
     .expected_error = message_gap_message},
};

static void check_verification(void **state) {
    const struct verification *verification = *state;
    struct checkpoint checkpoint = {
        .position = {.commit_lsn = verification->ordinal ? 100 : 500, .ordinal = verification->ordinal},
        .last_commit = verification->last_commit,
    };
    struct decoder *decoder = decoder_create(checkpoint_get_resume_position(&checkpoint), DECODER_INSERTS);
    uint64_t expected_lsn = checkpoint.last_commit.xid ? 100 : SLOT_LSN;
    assert_int_equal(decoder_expect_commit(decoder, checkpoint.last_commit, SLOT_LSN), expected_lsn);
    assert_int_equal(decoder_restart(decoder), expected_lsn);
    struct buffer output = {};
    struct error error = {};
    for (const struct frame *frame = verification->frames; frame->kind != FRAME_NONE; frame++) {
        bool should_fail = verification->expected_error && frame[1].kind == FRAME_NONE;
        assert_int_equal(decode_frame(decoder, frame, &output, &error) == DECODED_FAILED, should_fail);
    }
    assert_nullable_string(output.len ? output.data + 1 : nullptr, verification->expected_output);
    assert_int_equal(decoder_is_verifying(decoder), verification->expected_error != nullptr);
    if (verification->expected_error) {
        assert_error(&error, ERROR_ACTION_REQUIRED, verification->expected_error, "");
        assert_int_equal(error.code, ERROR_CODE_GAP);
        assert_int_equal(error.cause, CAUSE_GAP);
    }
    buffer_free(&output);
    decoder_destroy(decoder);
}

static struct commit_identity decode_commit_identity(struct decoder *decoder, struct frame frame) {
    struct buffer bytes = {};
    struct change change;
    struct error error;
    assert_int_equal(decoder_decode_frame(decoder, frame_encode(&frame, &bytes), &change, &error), DECODED_CHANGE);
    struct commit_identity commit = commit_identity_from_change(&change);
    buffer_free(&bytes);
    return commit;
}

static void decode_valid_frame(struct decoder *decoder, struct frame frame) {
    struct buffer output = {};
    struct error error;
    assert_int_not_equal(decode_frame(decoder, &frame, &output, &error), DECODED_FAILED);
    buffer_free(&output);
}

static void test_reply_request_inside_transaction_is_kept_until_cleared(void **) {
    struct decoder *decoder = decoder_create((struct position){}, DECODER_INSERTS);
    const struct decoder_stats *stats = decoder_get_stats(decoder);
    decode_valid_frame(decoder, (struct frame)BEGIN(100));
    decode_valid_frame(decoder, (struct frame)KEEPALIVE(90));
    assert_false(stats->is_reply_requested);
    decode_valid_frame(decoder, (struct frame){.kind = FRAME_KEEPALIVE, .lsn = 90, .is_reply_requested = true});
    decode_valid_frame(decoder, (struct frame)KEEPALIVE(90));
    assert_true(stats->is_reply_requested);
    decoder_clear_reply_request(decoder);
    assert_false(stats->is_reply_requested);
    decoder_destroy(decoder);
}

static void test_lag_is_time_from_commit_to_sending_until_server_is_idle(void **) {
    struct decoder *decoder = decoder_create((struct position){}, DECODER_INSERTS);
    const struct decoder_stats *stats = decoder_get_stats(decoder);
    decode_valid_frame(decoder, (struct frame){.kind = FRAME_BEGIN, .lsn = 100, .commit_time_us = 1000, .xid = 77});
    decode_valid_frame(decoder, (struct frame)OUTBOX_RELATION);
    decode_valid_frame(
        decoder,
        (struct frame){.kind = FRAME_INSERT, .oid = OUTBOX_OID, .send_time_us = 1250, FRAME_VALUES(BYTES("a"))});
    decode_valid_frame(decoder, (struct frame)KEEPALIVE(90));
    decode_valid_frame(decoder, (struct frame)COMMIT(100, 110));
    assert_int_equal(stats->xid, 77);
    assert_int_equal(stats->lag_us, 250);
    decode_valid_frame(decoder, (struct frame)KEEPALIVE(110));
    assert_int_equal(stats->lag_us, 0);
    decoder_destroy(decoder);
}

static void test_change_has_its_lsn_and_transaction_metadata(void **) {
    struct decoder *decoder = decoder_create((struct position){}, DECODER_INSERTS);
    struct frame insert = EVENT("a");
    decode_valid_frame(decoder, (struct frame){.kind = FRAME_BEGIN, .lsn = 100, .commit_time_us = 1000, .xid = 77});
    decode_valid_frame(decoder, (struct frame)OUTBOX_RELATION);
    decode_valid_frame(decoder, insert);
    struct buffer bytes = {};
    struct change change;
    struct error error;
    assert_int_equal(decoder_decode_frame(decoder, frame_encode(&insert, &bytes), &change, &error), DECODED_CHANGE);
    assert_int_equal(change.xid, 77);
    assert_int_equal(change.commit_time_us, POSTGRES_EPOCH_US + 1000);
    assert_int_equal(change.change_lsn, FRAME_HEADER_LSN);
    assert_int_equal(change.relation->oid, OUTBOX_OID);
    buffer_free(&bytes);
    decoder_destroy(decoder);
}

static void test_logical_messages_have_a_commit_identity(void **) {
    struct decoder *decoder = decoder_create((struct position){}, DECODER_INSERTS);
    struct commit_identity commit = decode_commit_identity(decoder, (struct frame)MESSAGE(100, false));
    assert_int_equal(commit.content_hash, MESSAGE_HASH);
    assert_true(commit_identity_equals(commit, (struct commit_identity)LAST_MESSAGE));
    decode_valid_frame(decoder, (struct frame)IDENTIFIED_BEGIN(100, 7, 5));
    commit = decode_commit_identity(decoder, (struct frame)MESSAGE(90, true));
    assert_true(commit_identity_equals(commit, (struct commit_identity)LAST_COMMIT));
    decoder_destroy(decoder);
}

static void test_restart_at_any_frame_repeats_no_change(void **) {
    const struct frame frames[] = {BEGIN(100), OUTBOX_RELATION, EVENT("a"), COMMIT(100, 110),
                                   BEGIN(120), EVENT("b"),      EVENT("c"), COMMIT(120, 130)};
    constexpr size_t RELATION_INDEX = 1;
    constexpr size_t SECOND_BEGIN_INDEX = 4;
    const uint64_t expected_lsns[] = {90, 100, 100, 100, 110, 120, 120, 120};
    for (size_t restart_index = 0; restart_index < COUNT_OF(frames); restart_index++) {
        struct decoder *decoder = decoder_create((struct position){.commit_lsn = 90}, DECODER_INSERTS);
        struct buffer output = {};
        struct error error;
        for (size_t i = 0; i < restart_index; i++) decode_frame(decoder, &frames[i], &output, &error);
        assert_int_equal(decoder_restart(decoder), expected_lsns[restart_index]);
        assert_int_equal(decoder_restart(decoder), expected_lsns[restart_index]);
        for (size_t i = restart_index < SECOND_BEGIN_INDEX ? 0 : SECOND_BEGIN_INDEX; i < COUNT_OF(frames); i++)
            if (i != RELATION_INDEX || restart_index <= RELATION_INDEX)
                decode_frame(decoder, &frames[i], &output, &error);
        assert_string_equal(output.data, " outbox? 100.1(id=a) |110 120.1(id=b) 120.2(id=c) |130");
        buffer_free(&output);
        decoder_destroy(decoder);
    }
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, scripts, check_script);
    SUITE_ADD_TABLE(&suite, verifications, check_verification);
    SUITE_ADD(&suite, test_logical_messages_have_a_commit_identity);
    SUITE_ADD(&suite, test_reply_request_inside_transaction_is_kept_until_cleared);
    SUITE_ADD(&suite, test_lag_is_time_from_commit_to_sending_until_server_is_idle);
    SUITE_ADD(&suite, test_change_has_its_lsn_and_transaction_metadata);
    SUITE_ADD(&suite, test_restart_at_any_frame_repeats_no_change);
    return suite_run(&suite, "decoder");
}
