#include "walrelay/checkpoint/gap_check.h"

#include "walrelay/postgres/server.h"
#include "walrelay/postgres/slot_probe.h"
#include "walrelay/record/codec/datetime.h"

constexpr size_t MAX_LISTED_TABLES = 5;

static void append_time(struct buffer *text, int64_t time_us) {
    struct datetime time;
    if (time_us == 0 || !datetime_from_epoch_us(time_us, &time)) {
        buffer_append_string(text, "an unknown time");
        return;
    }
    struct arena arena = {};
    buffer_append(text, datetime_format_iso(&arena, &time, DATETIME_DATE_AND_TIME, 0));
    arena_free(&arena);
}

static void append_sources(struct buffer *text, const struct catalog *catalog) {
    for (size_t i = 0; i < min_u64(catalog->table_count, MAX_LISTED_TABLES); i++)
        buffer_printf(text, "%s%s", i > 0 ? ", " : "", catalog->tables[i].sql_name);
    if (catalog->table_count > MAX_LISTED_TABLES)
        buffer_printf(text, " and %zu more tables", catalog->table_count - MAX_LISTED_TABLES);
    if (catalog->config->should_read_messages)
        buffer_printf(text, "%slogical messages", catalog->table_count > 0 ? " and " : "");
}

void gap_set_range(struct gap *gap, struct xid_watermark delivered, const struct catalog *catalog) {
    gap->start_lsn = delivered.lsn;
    gap->start_time_us = delivered.time_us;
    gap->end_lsn = catalog->wal_end_lsn;
    gap->end_time_us = catalog->watermark.time_us;
}

bool gap_set_error(const struct gap *gap, const char *slot_name, const struct catalog *catalog, struct error *error) {
    struct buffer range = {};
    append_sources(&range, catalog);
    buffer_printf(&range, " from LSN " LSN_FORMAT " to " LSN_FORMAT ", between ", LSN_FORMAT_ARGS(gap->start_lsn),
                  LSN_FORMAT_ARGS(gap->end_lsn));
    append_time(&range, gap->start_time_us);
    buffer_append_string(&range, " and ");
    append_time(&range, gap->end_time_us);
    error_set(error, ERROR_ACTION_REQUIRED, "slot \"%s\" has a gap: %s. Kafka may lack events of %s", slot_name,
              buffer_get_string(&gap->causes), buffer_get_string(&range));
    buffer_free(&range);
    error_set_code(error, ERROR_CODE_GAP);
    error_set_default_cause(error, CAUSE_GAP);
    error_set_hint(error, "Run `walrelay slot recover` with this relay's options. It sends the rows that may have been "
                          "missed; --dry-run counts them first, and --resend none accepts the gap.");
    if (catalog->publish_hint.len == 0) return false;
    return error_set_hint(error, "%s If it cannot change the publication, first: %s", error->hint,
                          buffer_get_string(&catalog->publish_hint));
}

static void describe_erased_history(const struct checkpoint *checkpoint, struct buffer *causes) {
    const struct commit_identity *commit = &checkpoint->last_commit;
    buffer_printf(causes,
                  "this server's history does not hold the checkpoint at " LSN_FORMAT " of timeline %" PRIu32
                  ", so a restore or failover may have erased commits that are in Kafka",
                  LSN_FORMAT_ARGS(checkpoint->position.commit_lsn), checkpoint->timeline);
    if (commit->xid == 0) return;
    buffer_printf(causes, " (the last was transaction %" PRIu32 " at ", commit->xid);
    append_time(causes, commit->time_us);
    buffer_append_char(causes, ')');
}

static void describe_slot_gap(const struct gap_check_input *input, enum gap_kind kind, struct buffer *causes) {
    if (input->slot_state == SLOT_ABSENT)
        buffer_append_string(causes, "the slot does not exist (it was dropped, or lost in a failover or restore)");
    else if (input->slot_state == SLOT_INVALIDATED)
        buffer_append_string(causes, "the slot was invalidated by PostgreSQL (see max_slot_wal_keep_size)");
    else if (kind == GAP_SLOT_AHEAD)
        buffer_append_string(causes, "the slot is past the checkpoint, so it was advanced or recreated, or another "
                                     "program has read from it");
    if (kind != GAP_HISTORY_ERASED) return;
    if (causes->len > 0) buffer_append_string(causes, "; ");
    describe_erased_history(input->checkpoint, causes);
}

/* Returns an LSN up to which the server's history is taken to be the one that was read. Only a switch point gives the
 * exact LSN. A restore brings back the slot together with the data, at a position before the histories diverge. */
static uint64_t get_common_history_end(const struct gap_check_input *input, enum gap_kind kind,
                                       const struct gap_report *report) {
    bool is_same_timeline = input->checkpoint->timeline == input->identity->timeline;
    if (kind == GAP_HISTORY_ERASED) {
        if (input->slot_state == SLOT_HEALTHY) return min_u64(report->timeline_end_lsn, input->slot_lsn);
        return is_same_timeline ? 0 : report->timeline_end_lsn;
    }
    /* A restore that erased no event is no gap, and nothing shows whether a restart was one. */
    int64_t newest_time_us = xid_history_get_newest(&input->state->delivered).time_us;
    bool has_restarted = input->catalog->server_start_time_us > newest_time_us;
    if (kind == GAP_NONE && has_restarted) return report->start.committed.commit_lsn;
    return is_same_timeline ? input->catalog->watermark.lsn : report->timeline_end_lsn;
}

static void select_watermarks(const struct gap_check_input *input, enum gap_kind kind, struct gap_report *report) {
    struct xid_history *delivered = &report->delivered;
    *delivered = input->state->delivered;
    xid_history_truncate(delivered, get_common_history_end(input, kind, report));
    while (xid_history_get_newest(delivered).xid > input->catalog->next_xid) delivered->count--;
    bool has_restarted = input->catalog->server_start_time_us > xid_history_get_newest(delivered).time_us;
    bool is_same_timeline = input->checkpoint->timeline == input->identity->timeline;
    report->may_have_reused_xids =
        has_restarted && (kind == GAP_HISTORY_ERASED || (kind == GAP_SLOT_AHEAD && is_same_timeline));
}

/* Leaves `verdict` either verified, or with GAP_HISTORY_ERASED. */
static bool verify_last_commit(struct connection *connection, const struct gap_check_input *input,
                               struct gap_verdict *verdict, struct error *error) {
    struct pgoutput_options options = pgoutput_options_from_config(input->catalog->config);
    bool is_found;
    if (!slot_probe_find_last_commit(connection, input->slot_name, input->slot_lsn, &options, input->checkpoint,
                                     &is_found, error))
        return false;
    verdict->start.is_unverified = false;
    if (is_found) return true;
    struct position slot_position = {.commit_lsn = input->slot_lsn};
    *verdict =
        (struct gap_verdict){.kind = GAP_HISTORY_ERASED, .start = {.read = slot_position, .committed = slot_position}};
    return true;
}

static bool classify_position(struct connection *connection, const struct gap_check_input *input,
                              const struct gap_report *report, struct gap_verdict *verdict, struct error *error) {
    *verdict = gap_classify(&(struct gap_input){
        .checkpoint = input->checkpoint,
        /* A slot that is yet to be created will be ahead of the checkpoint. */
        .slot_lsn = input->slot_state == SLOT_HEALTHY ? input->slot_lsn : UINT64_MAX,
        .timeline = input->identity->timeline,
        .timeline_end_lsn = report->timeline_end_lsn,
        .should_reread_for_marks = input->should_reread_for_marks,
    });
    bool should_verify = input->verification == VERIFY_ALWAYS ||
                         (input->verification == VERIFY_AFTER_TABLE_GAP && report->has_table_gap);
    return !verdict->start.is_unverified || !should_verify || verify_last_commit(connection, input, verdict, error);
}

static void set_report_range(const struct gap_check_input *input, enum gap_kind kind, struct gap_report *report) {
    struct gap *gap = &report->gap;
    gap_set_range(gap, xid_history_get_newest(&report->delivered), input->catalog);
    if (kind != GAP_SLOT_AHEAD || report->has_table_gap) return;
    gap->start_lsn = min_u64(input->checkpoint->position.commit_lsn, report->timeline_end_lsn);
    if (input->slot_state == SLOT_HEALTHY) gap->end_lsn = input->slot_lsn;
}

bool gap_check_run(struct connection *connection, const struct gap_check_input *input, struct gap_report *report,
                   struct error *error) {
    *report = (struct gap_report){};
    struct buffer *causes = &report->gap.causes;
    const struct source_state *state = input->state;
    if (!server_query_timeline_end(connection, input->identity, input->checkpoint, &report->timeline_end_lsn, error))
        return false;
    struct xid_history delivered = state->delivered;
    if (input->checkpoint->timeline != input->identity->timeline)
        xid_history_truncate(&delivered, report->timeline_end_lsn);
    if (!table_set_compare(&state->tables, connection, input->catalog, xid_history_get_newest(&delivered), causes,
                           error))
        return false;
    report->has_table_gap = causes->len > 0;

    struct gap_verdict verdict;
    if (!classify_position(connection, input, report, &verdict, error)) return false;
    report->start = verdict.start;
    if (report->has_table_gap && verdict.kind != GAP_NONE) buffer_append_string(causes, "; ");
    struct buffer slot_causes = {};
    describe_slot_gap(input, verdict.kind, &slot_causes);
    buffer_append(causes, buffer_get_slice(&slot_causes));
    buffer_free(&slot_causes);
    select_watermarks(input, verdict.kind, report);
    set_report_range(input, verdict.kind, report);
    return true;
}
