/* Reads the topics, and matches their records against the expected ones. */
#include "context.h"
#include "walrelay/async/clock.h"

/* How long before the earliest row's time the first pass starts. This only affects speed: a later pass reads the rest
 * if a record was not found. */
constexpr int64_t FIND_TIME_MARGIN_MS = 1'000;
constexpr int64_t VERIFY_TIME_MARGIN_MS = 600'000;

constexpr uint64_t TRANSACTION_TIMEOUT_MS = 2'000;
constexpr uint64_t TRANSACTION_POLL_INTERVAL_MS = 50;

struct topic_pass {
    struct verifier *verifier;
    struct verified_topic *topic;
};

/* `find` stops at the last expected record. `verify` continues, to detect duplicates. */
static bool is_search_complete(const struct verifier *verifier) {
    return verifier->target_id && verifier->expected.unmatched_count == 0;
}

/* `find` does not compute the digests of records with other keys. */
static bool should_match_key(const struct verifier *verifier, int32_t key_hash) {
    if (!verifier->target_id) return true;
    for (size_t i = 0; i < verifier->expected.count; i++)
        if (verifier->expected.entries[i].key_hash == key_hash) return true;
    return false;
}

static bool has_replay_header(const struct record *record) {
    for (size_t i = 0; i < record->header_count; i++)
        if (strcmp(record->headers[i].name, REPLAY_HEADER) == 0) return true;
    return false;
}

/* Returns the entry that `consumed` matches, or nullptr if there is none or `consumed` is a replayed copy. */
static const struct expected_record *match_record(const struct topic_pass *pass, const struct consumed_record *consumed,
                                                  struct record_location location) {
    struct expected_records *expected = &pass->verifier->expected;
    size_t header_count;
    const struct header *headers = consumed_record_get_headers(consumed, &header_count);
    struct record record = {
        .key = consumed->key, .value = consumed->value, .headers = headers, .header_count = (uint32_t)header_count};
    struct record_digest digest = record_digest_compute(&record, pass->topic->id_header);
    struct expected_record *entry =
        expected_records_match(expected, pass->topic->index, &digest, location, has_replay_header(&record));
    if (!entry) return nullptr;
    int32_t expected_partition = verifier_get_expected_partition(pass->verifier, entry);
    if (expected_partition != ANY_PARTITION && expected_partition != location.partition)
        expected_records_set_wrong_partition(expected, entry, location);
    return entry;
}

static void report_progress(const struct verifier *verifier) {
    struct backlog backlog = {
        .label = "reading the topics",
        .unit = BACKLOG_ROWS,
        .completed = verifier->expected.count - verifier->expected.unmatched_count,
        .total = verifier->expected.count,
    };
    verifier->report_progress(verifier->progress_context, backlog, verifier->read_record_count);
}

static bool visit_record(void *self, const struct consumed_record *record) {
    const struct topic_pass *pass = self;
    struct verifier *verifier = pass->verifier;
    struct record_location location = {
        .offset = record->offset, .timestamp_ms = record->timestamp_ms, .partition = record->partition};
    int32_t key_hash = record_digest_hash_key(record->key);
    const struct expected_record *entry =
        should_match_key(verifier, key_hash) ? match_record(pass, record, location) : nullptr;
    topic_history_add_record(&pass->topic->history, key_hash, location, entry ? entry->row_time_ms : 0);
    verifier->read_record_count++;
    if (verifier->read_record_count % PROGRESS_REPORT_INTERVAL == 0) report_progress(verifier);
    return !is_search_complete(verifier);
}

static bool is_partition_expected(const struct verifier *verifier, int32_t partition) {
    for (size_t i = 0; i < verifier->expected.count; i++) {
        int32_t expected_partition = verifier_get_expected_partition(verifier, &verifier->expected.entries[i]);
        if (expected_partition == partition || expected_partition == ANY_PARTITION) return true;
    }
    return false;
}

static void select_partitions(const struct verifier *verifier, struct topic_scan *scan, enum scan_scope scope) {
    bool should_select_all = !verifier->target_id || scope == SCAN_ALL_PARTITIONS;
    for (int32_t partition = 0; partition < scan->partition_count; partition++)
        if (should_select_all || is_partition_expected(verifier, partition))
            scan->partitions[partition].is_selected = true;
}

static int64_t get_start_time_ms(const struct verifier *verifier, const struct verified_topic *topic) {
    if (verifier->target_id) return topic->earliest_row_time_ms - FIND_TIME_MARGIN_MS;
    return verifier->selection->since ? topic->earliest_row_time_ms - VERIFY_TIME_MARGIN_MS : 0;
}

/* A record that the relay has confirmed stays invisible until its transaction's markers are written, and while an
 * earlier transaction is open. Continues to read for at most TRANSACTION_TIMEOUT_MS, up to each partition's current
 * high watermark (the offset after its last replicated record).
 */
static bool wait_for_transactions(const struct topic_pass *pass, const struct scan_visitor *visitor,
                                  struct error *error) {
    struct topic_scan *scan = &pass->topic->scan;
    uint64_t deadline_ms = clock_get_monotonic_ms() + TRANSACTION_TIMEOUT_MS;
    int64_t *high_watermarks = ARENA_NEW(&pass->verifier->arena, int64_t, (size_t)scan->partition_count + 1);
    for (int32_t i = 0; i < scan->partition_count; i++) high_watermarks[i] = scan->partitions[i].high_watermark;
    for (int32_t i = 0; i < scan->partition_count; i++) {
        while (scan->partitions[i].end_offset < high_watermarks[i]) {
            if (clock_get_monotonic_ms() >= deadline_ms || is_search_complete(pass->verifier)) {
                pass->topic->has_open_transaction = true;
                break;
            }
            cancel_token_sleep(nullptr, TRANSACTION_POLL_INTERVAL_MS);
            if (!topic_scan_read_forward(scan, 0, visitor, error)) return false;
        }
    }
    return true;
}

static bool read_topic(struct verifier *verifier, struct verified_topic *topic, enum scan_scope scope,
                       struct error *error) {
    struct topic_pass pass = {.verifier = verifier, .topic = topic};
    struct scan_visitor visitor = {
        .self = &pass, .visit_record = visit_record, .idle_timeout_ms = verifier->config->source.give_up_after_ms};
    if (!topic_scan_refresh_partitions(&topic->scan, error)) return false;
    topic_history_set_partition_count(&topic->history, topic->scan.partition_count);
    select_partitions(verifier, &topic->scan, scope);
    if (!topic_scan_read_forward(&topic->scan, get_start_time_ms(verifier, topic), &visitor, error)) return false;
    if (scope == SCAN_FROM_ROW_TIME || is_search_complete(verifier)) return true;
    if (!topic_scan_read_backward(&topic->scan, &visitor, error)) return false;
    if (topic->has_open_transaction) return true; /* An earlier pass has waited already. */
    return wait_for_transactions(&pass, &visitor, error);
}

bool verifier_read_topics(struct verifier *verifier, enum scan_scope scope, struct error *error) {
    for (size_t i = 0; i < verifier->topic_count && !is_search_complete(verifier); i++)
        if (!read_topic(verifier, verifier->topics[i], scope, error)) return false;
    return true;
}

void verifier_flag_moved_records(struct verifier *verifier) {
    for (size_t i = 0; i < verifier->expected.match_count; i++) {
        const struct record_match *match = &verifier->expected.matches[i];
        if (match->flag != EXPECTED_WRONG_PARTITION) continue;
        struct expected_record *entry = &verifier->expected.entries[match->entry_index];
        const struct topic_history *history = &verifier->topics[entry->topic_index]->history;
        bool has_explicit_partition = entry->partition >= 0;
        if (has_explicit_partition ||
            !topic_history_was_key_on_partition(history, entry->key_hash, match->location.partition,
                                                match->location.timestamp_ms))
            entry->flags |= EXPECTED_MOVED;
    }
}
