#include "walrelay/postgres/slot_probe.h"

#include <stdlib.h>

#include "connection_private.h"
#include "walrelay/pgoutput/decoder.h"
#include "walrelay/pgoutput/parser.h"

#define PEEK_SQL                                                                                                       \
    "pg_logical_slot_peek_binary_changes($1, $2, NULL, 'proto_version', '1', 'publication_names', quote_ident($3),"    \
    " 'messages', $4)"
#define SQLSTATE_UNDEFINED_OBJECT "42704"

/* Passes the only row of `result`, if there is one, to a decoder that expects the last commit. */
static bool matches_last_commit(const struct result *result, const struct checkpoint *checkpoint, uint64_t slot_lsn) {
    if (result_get_row_count(result) == 0) return false;
    struct buffer message = {};
    struct buffer frame = {};
    pgoutput_append_data_frame(&frame, result_get_bytea(result, 0, 0, &message), 0, 0);
    struct decoder *decoder = decoder_create(checkpoint_get_resume_position(checkpoint), DECODER_INSERTS);
    (void)decoder_expect_commit(decoder, checkpoint->last_commit, slot_lsn);
    struct change change;
    struct error mismatch;
    bool is_match = decoder_decode_frame(decoder, buffer_get_slice(&frame), &change, &mismatch) != DECODED_FAILED &&
                    !decoder_is_verifying(decoder);
    decoder_destroy(decoder);
    buffer_free(&frame);
    buffer_free(&message);
    return is_match;
}

bool slot_probe_find_last_commit(struct connection *connection, const char *slot, uint64_t slot_lsn,
                                 const struct pgoutput_options *options, const struct checkpoint *checkpoint,
                                 bool *is_found, struct error *error) {
    uint64_t commit_lsn = checkpoint->last_commit.lsn;
    connection_allow_long_statements(connection, true);
    /* A Begin message holds the commit's LSN. A non-transactional Message has the flags 0, and the LSN of its end. */
    struct result *result =
        connection_query(connection, "look for the checkpoint's last commit",
                         SQL("SELECT data FROM " PEEK_SQL " WHERE substr(data, 1, 9) = 'B'::bytea || int8send($5)"
                             " OR substr(data, 1, 10) = decode('4d00', 'hex') || int8send($5 + 1) LIMIT 1",
                             sql_text(slot), sql_lsn(commit_lsn + 1), sql_text(options->publication),
                             sql_text(options->should_send_messages ? "true" : "false"), sql_integer(commit_lsn)),
                         error);
    connection_allow_long_statements(connection, false);
    if (!result) return false;
    *is_found = matches_last_commit(result, checkpoint, slot_lsn);
    result_destroy(result);
    return true;
}

bool slot_probe_find_undecodable_change(struct connection *connection, const char *slot,
                                        const struct pgoutput_options *options, bool *is_found, struct error *error) {
    static const char operation[] = "decode the slot";
    *is_found = false;
    bool is_publication_recent;
    if (!connection_query_exists(connection, operation,
                                 SQL("SELECT FROM pg_publication p, pg_replication_slots WHERE pubname = $1::name"
                                     " AND slot_name = $2 AND age(p.xmin) BETWEEN 0 AND age(catalog_xmin)",
                                     sql_text(options->publication), sql_text(slot)),
                                 &is_publication_recent, error))
        return false;
    if (!is_publication_recent) return true;

    connection_allow_long_statements(connection, true);
    bool is_decoded = connection_execute(connection, operation,
                                         SQL("SELECT count(*) FROM " PEEK_SQL, sql_text(slot), sql_fragment("NULL"),
                                             sql_text(options->publication), sql_text("false")),
                                         error);
    connection_allow_long_statements(connection, false);
    /* From PostgreSQL 18 the server skips such a change with a warning. */
    *is_found =
        connection->missing_publication_warning || connection_has_sqlstate(connection, SQLSTATE_UNDEFINED_OBJECT);
    free(connection->missing_publication_warning);
    connection->missing_publication_warning = nullptr;
    return is_decoded || *is_found;
}
