#include "walrelay/registry/cache.h"

#include <inttypes.h>
#include <stdlib.h>

#include "walrelay/async/clock.h"
#include "walrelay/base/containers.h"
#include "walrelay/base/log.h"
#include "walrelay/record/codec/avro_schema.h"
#include "walrelay/record/codec/protobuf.h"
#include "walrelay/registry/client.h"

/* A full cache is emptied. */
constexpr unsigned MAX_CACHE_ENTRIES = 10'000;
/* For this long, the result of a fetch is recent enough to reject a change. */
constexpr uint64_t RESULT_TTL_MS = 1'000;
/* In blocking mode, a transient failure that took this long is reused for other subjects. */
constexpr uint64_t SLOW_FAILURE_THRESHOLD_MS = 1'000;

/* One version of a subject, or its latest version. */
struct cache_entry {
    UT_hash_handle hh;
    struct registered_schema schema;        /* has no parsed schema until a fetch has succeeded */
    struct arena arena;                     /* holds the parsed schema */
    struct error *error;                    /* of the last fetch; nullptr after a success */
    uint64_t fetch_time_ms;                 /* when the last fetch completed; 0 before the first */
    struct position max_requested_position; /* the latest change for which this entry was requested */
    struct position fetch_position;         /* max_requested_position when the last completed fetch began */
    char key[];                             /* the bytes of the uint32_t version, then the NUL-terminated subject */
};

/* The input and output of one fetch. With a worker, the task owns it. */
struct schema_fetch {
    const struct registry_config *config;
    char *subject;
    uint32_t version;

    struct registered_schema schema;
    struct arena arena; /* holds the parsed schema */
    uint64_t completion_time_ms;
};

struct registry_cache {
    const struct registry_config *config;
    const struct retry_config *retry;
    struct cache_entry *entries;
    struct buffer key_buffer; /* reused by each lookup */

    /* Both are nullptr in blocking mode. */
    uv_loop_t *loop;
    struct worker *worker;

    /* At most one fetch is in progress. These describe it while `task` is not nullptr. */
    struct task *task;
    struct cache_entry *task_entry;
    struct position task_position; /* becomes the fetch_position of `task_entry` */

    /* Blocking mode only. Without these, a command would wait for an unresponsive registry once for each subject. */
    struct error slow_failure;
    uint64_t slow_failure_expiry_ms;
};

static uint64_t get_time_ms(const struct registry_cache *cache) {
    return cache->loop ? uv_now(cache->loop) : clock_get_monotonic_ms();
}

static bool is_parsed(const struct registered_schema *schema) {
    return schema->avro || schema->protobuf;
}

static const char *get_subject(const struct cache_entry *entry) {
    return entry->key + sizeof(uint32_t);
}

static struct schema_fetch *create_fetch(const struct registry_config *config, const struct cache_entry *entry) {
    struct schema_fetch *fetch = memory_allocate(1, sizeof *fetch);
    fetch->config = config;
    fetch->subject = memory_copy_string(get_subject(entry));
    memcpy(&fetch->version, entry->key, sizeof fetch->version);
    return fetch;
}

static void destroy_fetch(void *context) {
    struct schema_fetch *fetch = context;
    arena_free(&fetch->arena);
    free(fetch->subject);
    free(fetch);
}

static void parse_schema(struct schema_fetch *fetch, const struct fetched_schema *fetched, struct error *error) {
    const struct string_list *definitions = &fetched->definitions;
    fetch->schema = (struct registered_schema){.id = fetched->id, .version = fetched->version};
    if (fetch->config->schema_format == SCHEMA_FORMAT_AVRO)
        fetch->schema.avro = avro_schema_parse(&fetch->arena, definitions, error);
    else
        fetch->schema.protobuf =
            protobuf_parse_schema(&fetch->arena, definitions->items[definitions->count - 1], error);
}

/* Runs on the worker, or on the caller's thread in blocking mode. */
static bool run_fetch(void *context, const struct cancel_token *cancel_token, struct error *error) {
    struct schema_fetch *fetch = context;
    struct fetched_schema fetched = {};
    bool is_fetched =
        registry_fetch_schema(fetch->config, fetch->subject, fetch->version, cancel_token, &fetched, error);
    fetch->completion_time_ms = clock_get_monotonic_ms();
    if (is_fetched) parse_schema(fetch, &fetched, error);
    string_list_free(&fetched.definitions);
    if (is_parsed(&fetch->schema)) return true;

    if (error->hint[0] == '\0')
        error_set_hint(error, "Check --value-format and --subject, or register another version.");
    error_set_default_cause(error, CAUSE_REGISTRY);
    return error_add_context(error, "schema registry: subject \"%s\"", fetch->subject);
}

/* Moves the schema from `fetch` to `entry`. */
static void store_schema(struct cache_entry *entry, struct schema_fetch *fetch) {
    if (!is_parsed(&entry->schema) || entry->schema.id != fetch->schema.id)
        log_message(LOG_LEVEL_INFO, "subject \"%s\": using version %" PRIu32 ", id %" PRIu32, get_subject(entry),
                    fetch->schema.version, fetch->schema.id);
    arena_free(&entry->arena);
    entry->arena = fetch->arena;
    entry->schema = fetch->schema;
    fetch->arena = (struct arena){};
    free(entry->error);
    entry->error = nullptr;
}

/* The cached schema is kept: it is still correct for the payloads that it accepts. */
static void store_error(struct cache_entry *entry, const struct error *error) {
    if (!entry->error && is_parsed(&entry->schema)) log_error(LOG_LEVEL_WARNING, "keeping the cached schema: ", error);
    if (!entry->error) entry->error = memory_allocate(1, sizeof *entry->error);
    *entry->error = *error;
}

/* `error` is nullptr when `fetch` has succeeded. */
static void store_result(const struct registry_cache *cache, struct cache_entry *entry, struct schema_fetch *fetch,
                         const struct error *error) {
    if (error)
        store_error(entry, error);
    else
        store_schema(entry, fetch);
    /* The result of a background refresh is stored at the next lookup, which may be hours later, so the completion time
     * counts. The loop's cached time can be earlier than that. */
    entry->fetch_time_ms = min_u64(fetch->completion_time_ms, get_time_ms(cache));
}

static void fetch_blocking(struct registry_cache *cache, struct cache_entry *entry) {
    struct schema_fetch *fetch = create_fetch(cache->config, entry);
    uint64_t start_ms = clock_get_monotonic_ms();
    struct error error;
    if (start_ms < cache->slow_failure_expiry_ms) {
        fetch->completion_time_ms = start_ms;
        store_result(cache, entry, fetch, &cache->slow_failure);
    } else if (run_fetch(fetch, nullptr, &error)) {
        store_result(cache, entry, fetch, nullptr);
    } else {
        if (!error_requires_action(&error) && fetch->completion_time_ms - start_ms >= SLOW_FAILURE_THRESHOLD_MS) {
            cache->slow_failure = error;
            cache->slow_failure_expiry_ms = fetch->completion_time_ms + cache->retry->max_delay_ms;
        }
        store_result(cache, entry, fetch, &error);
    }
    destroy_fetch(fetch);
}

/* Does nothing while another fetch is in progress. */
static void start_fetch(struct registry_cache *cache, struct cache_entry *entry) {
    if (!cache->worker) {
        fetch_blocking(cache, entry);
        return;
    }
    if (cache->task) return;
    cache->task_entry = entry;
    cache->task_position = entry->max_requested_position;
    cache->task =
        worker_submit_task(cache->worker, run_fetch, create_fetch(cache->config, entry), destroy_fetch, NO_TIMEOUT);
}

/* Stores the result of the fetch in progress, if it has finished. */
static void poll_fetch(struct registry_cache *cache) {
    struct error error;
    enum poll_result result = task_poll(cache->task, &error);
    if (result == POLL_PENDING) return;
    store_result(cache, cache->task_entry, task_get_context(cache->task), result == POLL_DONE ? nullptr : &error);
    cache->task_entry->fetch_position = cache->task_position;
    task_release(cache->task);
    cache->task = nullptr;
}

static void remove_all_entries(struct registry_cache *cache) {
    struct cache_entry *entry = cache->entries;
    HASH_CLEAR(hh, cache->entries);
    while (entry) {
        struct cache_entry *next = entry->hh.next;
        arena_free(&entry->arena);
        free(entry->error);
        free(entry);
        entry = next;
    }
}

/* Returns nullptr while the cache is full and a fetch in progress refers to one of its entries. */
static struct cache_entry *find_or_add_entry(struct registry_cache *cache, const struct schema_request *request) {
    struct buffer *key = &cache->key_buffer;
    buffer_reset(key);
    buffer_append(key, (struct slice){.ptr = (const char *)&request->version, .len = sizeof request->version});
    buffer_append_string(key, request->subject);
    struct cache_entry *entry;
    HASH_FIND(hh, cache->entries, key->data, key->len, entry);
    if (entry) return entry;

    if (HASH_COUNT(cache->entries) >= MAX_CACHE_ENTRIES) {
        if (cache->task) return nullptr;
        remove_all_entries(cache);
    }
    entry = memory_allocate(1, sizeof *entry + key->len + 1);
    memcpy(entry->key, key->data, key->len);
    HASH_ADD_KEYPTR(hh, cache->entries, entry->key, key->len, entry);
    return entry;
}

/* Returns whether the last fetch of `entry` is recent enough that its result applies to `request`. */
static bool is_entry_fresh(const struct registry_cache *cache, const struct cache_entry *entry,
                           const struct schema_request *request) {
    if (entry->fetch_time_ms == 0) return false;
    uint64_t age_ms = get_time_ms(cache) - entry->fetch_time_ms;
    bool has_transient_error = entry->error && !error_requires_action(entry->error);
    if (has_transient_error) return age_ms < cache->retry->max_delay_ms;
    if (age_ms >= RESULT_TTL_MS) return false;
    /* Blocking mode ignores the position, because it would otherwise fetch again for each row. */
    return !cache->worker || !position_is_before(entry->fetch_position, request->position);
}

static enum poll_result find_schema(void *self, const struct schema_request *request,
                                    const struct registered_schema **schema, struct error *error) {
    struct registry_cache *cache = self;
    if (cache->task) poll_fetch(cache);
    struct cache_entry *entry = find_or_add_entry(cache, request);
    if (!entry) return POLL_PENDING;
    if (position_is_before(entry->max_requested_position, request->position))
        entry->max_requested_position = request->position;
    *schema = &entry->schema;

    if (is_parsed(&entry->schema) && !request->requires_refresh) {
        bool is_latest = request->version == SCHEMA_VERSION_LATEST;
        if (is_latest && get_time_ms(cache) - entry->fetch_time_ms >= cache->config->refresh_interval_ms)
            start_fetch(cache, entry);
        return POLL_DONE;
    }

    if (!is_entry_fresh(cache, entry, request)) start_fetch(cache, entry);
    /* In blocking mode, the fetch has already updated the entry. */
    bool is_fresh = is_entry_fresh(cache, entry, request);
    if (!entry->error) return is_fresh ? POLL_DONE : POLL_PENDING;
    *error = *entry->error;
    if (!error_requires_action(error)) return POLL_STALLED;
    return is_fresh ? POLL_FAILED : POLL_PENDING;
}

struct registry_cache *registry_cache_create(struct worker_group *workers, const struct registry_config *config,
                                             const struct retry_config *retry) {
    struct registry_cache *cache = memory_allocate(1, sizeof *cache);
    cache->config = config;
    cache->retry = retry;
    if (workers) {
        cache->loop = worker_group_get_loop(workers);
        cache->worker = worker_create(workers);
    }
    return cache;
}

void registry_cache_destroy(struct registry_cache *cache) {
    if (!cache) return;
    task_release(cache->task);
    worker_close(cache->worker, nullptr, nullptr);
    remove_all_entries(cache);
    buffer_free(&cache->key_buffer);
    free(cache);
}

struct schema_provider registry_cache_get_provider(struct registry_cache *cache) {
    return (struct schema_provider){.self = cache, .find_schema = find_schema};
}
