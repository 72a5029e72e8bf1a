#include "walrelay/snapshot/slot_inserts.h"

#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>

#include "walrelay/async/clock.h"
#include "walrelay/base/log.h"
#include "walrelay/pgoutput/parser.h"
#include "walrelay/postgres/slot_peek.h"

/* The inserts that matter were in progress when the snapshot started, so they are early in the slot. The decoded range
 * grows in steps, so that those are known even if the whole slot is too large to decode. */
constexpr uint64_t INITIAL_DECODED_BYTES = 16 << 20;
constexpr uint64_t DECODED_BYTES_GROWTH_FACTOR = 4;
constexpr size_t MAX_INSERT_COUNT = 500'000;
/* Decoding may take this long, plus the snapshot's duration divided by DECODING_TIME_DIVISOR. */
constexpr uint64_t BASE_DECODING_TIME_MS = 3'000;
constexpr uint64_t DECODING_TIME_DIVISOR = 10;

/* The start of a SHA-256 digest. A collision would lose an event, so a fast hash is not enough. */
struct row_digest {
    unsigned char bytes[16];
};

/* What one attempt to decode the slot has found. */
struct insert_set {
    struct buffer digests; /* an array of struct row_digest, sorted once the attempt has succeeded */
    uint32_t min_xid;      /* of the transactions in `digests` */
};

struct slot_inserts {
    struct connection *connection;
    const struct catalog *catalog;
    const struct table_scan *scans;
    char slot[NAME_SIZE];
    uint64_t start_lsn;
    uint64_t decoded_lsn;
    uint32_t undecoded_xid; /* every earlier transaction precedes the slot, or has been decoded */
    bool is_disabled;       /* decoding has failed, or has reached MAX_INSERT_COUNT */
    uint64_t start_ms;
    uint64_t decoding_time_ms;
    struct insert_set set;
    EVP_MD *algorithm;
    EVP_MD_CTX *hasher;

    /* For the batch that is being filtered. */
    size_t table_index;
    bool is_second_pass;
    bool has_undecoded_row;
};

struct insert_decoder {
    struct slot_inserts *inserts;
    struct insert_set set;
    uint32_t xid;
    struct relation **relations; /* for each table of the catalog its latest description, or nullptr */
    struct pgoutput_tuple_storage tuples;
};

static bool is_xid_before(uint32_t left, uint32_t right) {
    return (int32_t)(left - right) < 0;
}

static size_t get_digest_count(const struct insert_set *set) {
    return set->digests.len / sizeof(struct row_digest);
}

static int compare_digests(const void *left, const void *right) {
    return memcmp(left, right, sizeof(struct row_digest));
}

static bool hash_number(EVP_MD_CTX *hasher, uint64_t number) {
    return EVP_DigestUpdate(hasher, &number, sizeof number);
}

static bool hash_value(EVP_MD_CTX *hasher, struct slice value) {
    if (!hash_number(hasher, value.ptr ? value.len : UINT64_MAX)) return false;
    return value.len == 0 || EVP_DigestUpdate(hasher, value.ptr, value.len);
}

static bool has_columns(const struct relation *relation, const struct string_list *names) {
    for (size_t i = 0; i < names->count; i++)
        if (relation_find_column(relation, names->items[i]) < 0) return false;
    return names->count > 0;
}

static bool has_event_id(const struct outbox_table *table, const struct relation *relation,
                         const struct slice *values) {
    int index = relation_find_column(relation, table->id_column);
    return index >= 0 && values[index].ptr;
}

/* Returns false if the row cannot be identified. Rows without a primary key are the same event if their id and all
 * other values are equal. Their xmin cannot be compared, because pgoutput does not report subtransactions. */
static bool compute_digest(struct slot_inserts *inserts, size_t table_index, const struct relation *relation,
                           const struct slice *values, struct row_digest *digest) {
    EVP_MD_CTX *hasher = inserts->hasher;
    const struct string_list *primary_key = &inserts->scans[table_index].session.query.order.primary_key;
    bool has_key = has_columns(relation, primary_key);
    if (!has_key && !has_event_id(&inserts->catalog->tables[table_index], relation, values)) return false;
    bool ok = EVP_DigestInit_ex2(hasher, inserts->algorithm, nullptr) && hash_number(hasher, table_index) &&
              hash_number(hasher, has_key);
    size_t value_count = has_key ? primary_key->count : relation->column_count;
    for (size_t i = 0; ok && i < value_count; i++)
        ok = hash_value(hasher, values[has_key ? (size_t)relation_find_column(relation, primary_key->items[i]) : i]);
    unsigned char output[EVP_MAX_MD_SIZE];
    if (!ok || !EVP_DigestFinal_ex(hasher, output, nullptr)) return false;
    memcpy(digest->bytes, output, sizeof digest->bytes);
    return true;
}

/* Returns the catalog's table count if no table has `oid`. */
static size_t find_table(const struct catalog *catalog, uint32_t oid) {
    size_t index = 0;
    while (index < catalog->table_count && catalog->tables[index].oid != oid) index++;
    return index;
}

static void add_insert(struct insert_decoder *decoder, const struct pgoutput_message *message) {
    size_t table_index = find_table(decoder->inserts->catalog, message->row.relation_oid);
    const struct relation *relation = decoder->relations[table_index];
    struct insert_set *set = &decoder->set;
    if (!relation || relation->column_count != message->row.column_count) return;
    if (get_digest_count(set) == MAX_INSERT_COUNT) return;
    struct row_digest digest;
    if (!compute_digest(decoder->inserts, table_index, relation, message->row.after.values, &digest)) return;
    if (get_digest_count(set) == 0 || is_xid_before(decoder->xid, set->min_xid)) set->min_xid = decoder->xid;
    buffer_append(&set->digests, (struct slice){.ptr = (const char *)digest.bytes, .len = sizeof digest});
}

/* Takes ownership of the caller's reference to `relation`. */
static void set_relation(struct insert_decoder *decoder, struct relation *relation) {
    const struct catalog *catalog = decoder->inserts->catalog;
    size_t table_index = find_table(catalog, relation->oid);
    if (table_index == catalog->table_count) {
        relation_release(relation);
        return;
    }
    relation_release(decoder->relations[table_index]);
    decoder->relations[table_index] = relation;
}

static bool handle_message(void *context, struct slice data, struct error *error) {
    struct insert_decoder *decoder = context;
    struct pgoutput_message message;
    if (!pgoutput_parse_message(data, &decoder->tuples, &message, error)) return false;
    if (message.kind == PGOUTPUT_BEGIN) decoder->xid = message.begin.xid;
    if (message.kind == PGOUTPUT_RELATION) set_relation(decoder, message.relation);
    if (message.kind == PGOUTPUT_INSERT) add_insert(decoder, &message);
    return true;
}

/* Replaces the set with the inserts up to `end_lsn`, or on failure keeps it. */
static bool decode_range(struct slot_inserts *inserts, uint64_t end_lsn, struct error *error) {
    size_t table_count = inserts->catalog->table_count;
    struct insert_decoder *decoder = memory_allocate(1, sizeof *decoder);
    decoder->inserts = inserts;
    /* The last element stays nullptr, for the tables that are not in the catalog. */
    decoder->relations = (struct relation **)memory_allocate(table_count + 1, sizeof(struct relation *));
    bool ok = slot_peek_read_inserts(inserts->connection, inserts->slot, inserts->catalog->config->publication, end_lsn,
                                     handle_message, decoder, error);
    if (ok) {
        struct insert_set *set = &decoder->set;
        if (set->digests.len)
            qsort(set->digests.data, get_digest_count(set), sizeof(struct row_digest), compare_digests);
        struct insert_set previous_set = inserts->set;
        inserts->set = *set;
        *set = previous_set;
        inserts->decoded_lsn = end_lsn;
    }
    buffer_free(&decoder->set.digests);
    for (size_t i = 0; i < table_count; i++) relation_release(decoder->relations[i]);
    free((void *)decoder->relations);
    free(decoder);
    return ok;
}

static bool decode_slot(struct slot_inserts *inserts, struct error *error) {
    enum { XMIN, FLUSH_LSN };
    struct result *result =
        connection_query(inserts->connection, "read the WAL position",
                         SQL("SELECT pg_snapshot_xmin(pg_current_snapshot()), pg_current_wal_flush_lsn()"), error);
    if (!result) return false;
    inserts->undecoded_xid = (uint32_t)result_get_u64(result, 0, XMIN);
    uint64_t flush_lsn = result_get_lsn(result, 0, FLUSH_LSN);
    result_destroy(result);
    while (inserts->decoded_lsn < flush_lsn && !inserts->is_disabled) {
        uint64_t decoded_bytes = inserts->decoded_lsn - inserts->start_lsn;
        uint64_t next_bytes = max_u64(INITIAL_DECODED_BYTES, DECODED_BYTES_GROWTH_FACTOR * decoded_bytes);
        if (!decode_range(inserts, min_u64(inserts->start_lsn + next_bytes, flush_lsn), error)) return false;
        inserts->is_disabled = get_digest_count(&inserts->set) == MAX_INSERT_COUNT;
    }
    return true;
}

static bool is_insert_in_slot(void *context, const struct change *row, struct slice) {
    struct slot_inserts *inserts = context;
    const struct insert_set *set = &inserts->set;
    struct row_digest digest;
    if (get_digest_count(set) > 0 && !is_xid_before(row->row_xmin, set->min_xid) &&
        compute_digest(inserts, inserts->table_index, row->relation, row->after.values, &digest) &&
        bsearch(&digest, set->digests.data, get_digest_count(set), sizeof digest, compare_digests))
        return true;
    if (!is_xid_before(row->row_xmin, inserts->undecoded_xid)) inserts->has_undecoded_row = true;
    return false;
}

static bool refresh_set(struct slot_inserts *inserts, struct error *error) {
    uint64_t start_ms = clock_get_monotonic_ms();
    if (!decode_slot(inserts, error)) {
        if (!connection_is_idle(inserts->connection)) return false;
        log_error(LOG_LEVEL_WARNING, "events that were inserted during the backfill may be sent twice: ", error);
        inserts->is_disabled = true;
    }
    inserts->decoding_time_ms += clock_get_monotonic_ms() - start_ms;
    return true;
}

/* A second pass has every row that was inserted during the snapshot. Omitting only the earlier ones would let the later
 * ones overtake them, so it omits all or none. */
static bool prepare_second_pass(struct slot_inserts *inserts, struct error *error) {
    if (!inserts->is_disabled && !refresh_set(inserts, error)) return false;
    if (inserts->is_disabled) buffer_free(&inserts->set.digests);
    return true;
}

bool slot_inserts_filter_batch(struct slot_inserts *inserts, struct row_batch *batch, struct error *error) {
    bool is_new_pass = inserts->table_index != batch->table_index || inserts->is_second_pass != batch->is_second_pass;
    inserts->table_index = batch->table_index;
    inserts->is_second_pass = batch->is_second_pass;
    if (is_new_pass && batch->is_second_pass && !prepare_second_pass(inserts, error)) return false;
    inserts->has_undecoded_row = false;
    row_batch_remove_rows(batch, is_insert_in_slot, inserts);
    if (!inserts->has_undecoded_row || inserts->is_disabled || batch->is_second_pass) return true;
    uint64_t elapsed_ms = clock_get_monotonic_ms() - inserts->start_ms;
    if (inserts->decoding_time_ms > BASE_DECODING_TIME_MS + elapsed_ms / DECODING_TIME_DIVISOR) return true;
    if (!refresh_set(inserts, error)) return false;
    row_batch_remove_rows(batch, is_insert_in_slot, inserts);
    return true;
}

struct slot_inserts *slot_inserts_create(struct connection *connection, const char *slot, const struct catalog *catalog,
                                         const struct table_scan *scans, struct error *error) {
    enum { CATALOG_XMIN, CONFIRMED_LSN };
    struct result *result = connection_query(
        connection, "look up the slot",
        SQL("SELECT catalog_xmin, confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = $1", sql_text(slot)),
        error);
    if (!result) return nullptr;
    struct slot_inserts *inserts = memory_allocate(1, sizeof *inserts);
    *inserts = (struct slot_inserts){
        .connection = connection,
        .catalog = catalog,
        .scans = scans,
        .start_ms = clock_get_monotonic_ms(),
        .algorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr),
        .hasher = EVP_MD_CTX_new(),
    };
    snprintf(inserts->slot, sizeof inserts->slot, "%s", slot);
    inserts->is_disabled = result_get_row_count(result) == 0 || !inserts->algorithm || !inserts->hasher;
    if (!inserts->is_disabled) {
        /* A slot's catalog_xmin is not later than any transaction that it will decode. */
        inserts->undecoded_xid = (uint32_t)result_get_u64(result, 0, CATALOG_XMIN);
        inserts->start_lsn = inserts->decoded_lsn = result_get_lsn(result, 0, CONFIRMED_LSN);
    }
    result_destroy(result);
    return inserts;
}

void slot_inserts_destroy(struct slot_inserts *inserts) {
    if (!inserts) return;
    buffer_free(&inserts->set.digests);
    EVP_MD_CTX_free(inserts->hasher);
    EVP_MD_free(inserts->algorithm);
    free(inserts);
}
