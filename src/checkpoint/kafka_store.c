#include "walrelay/checkpoint/kafka_store.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "walrelay/checkpoint/checkpoint_selection.h"
#include "walrelay/kafka/admin_commands.h"

/* A request that times out without a reported cause is repeated, because authentication may only be slow. */
constexpr int MAX_CONNECT_ATTEMPTS = 2;

struct kafka_store {
    const struct kafka_config *config;
    char ordinal_scope[CHECKPOINT_NAME_SIZE]; /* see checkpoint_json.h */
    uint64_t sequence;                        /* of the last value that was encoded */
    /* bind_source sets these. */
    struct source_identity identity;
    struct checkpoint_names names;
    struct compacted_topic *topic;
};

struct checkpoint_names kafka_store_get_names(const struct source_identity *identity) {
    struct checkpoint_names names = {};
    snprintf(names.topic, sizeof names.topic, "walrelay.position.%" PRIu64 ".%s", identity->system_id, identity->slot);
    snprintf(names.transactional_id, sizeof names.transactional_id, "walrelay.%" PRIu64 ".%s.%s", identity->system_id,
             identity->database, identity->slot);
    return names;
}

static void set_access_hint(const struct kafka_store *store, struct error *error) {
    struct buffer hint = {};
    if (!store->config->is_exactly_once)
        buffer_append_string(&hint, "Pass --checkpoint none to run without gap detection, or let");
    else
        buffer_append_string(&hint, "Let");
    if (store->config->auth == KAFKA_AUTH_MSK_IAM) {
        buffer_append_string(&hint, " walrelay's IAM role use that topic: allow kafka-cluster:DescribeTopic, "
                                    "CreateTopic, ReadData, WriteData and DescribeTopicDynamicConfiguration on it.");
    } else {
        buffer_append_string(&hint, " walrelay's Kafka user use that topic: ");
        admin_commands_append_grant(store->config, store->names.topic, &hint);
    }
    error_set_hint(error, "%s", buffer_get_string(&hint));
    buffer_free(&hint);
}

/* Adds context to an error about the topic and, when access was denied, the command that grants it. Returns false. */
static bool annotate_topic_error(const struct kafka_store *store, struct error *error) {
    if (error->code == ERROR_CODE_KAFKA_TOPIC_DENIED) set_access_hint(store, error);
    /* No event causes an error of this topic. */
    if (error->kind == ERROR_UNDELIVERABLE) error->kind = ERROR_ACTION_REQUIRED;
    return error_add_context(error, "cannot use the checkpoint");
}

static struct slice get_record_key(const struct kafka_store *store) {
    return slice_from_string(store->names.transactional_id);
}

/* The topic's object outlives a term, so that it detects a deletion between two terms. */
static const char *bind_source(void *self, const struct source_identity *identity) {
    struct kafka_store *store = self;
    struct checkpoint_names names = kafka_store_get_names(identity);
    if (strcmp(names.topic, store->names.topic) != 0) {
        compacted_topic_close(store->topic);
        store->topic = compacted_topic_open(store->config, names.topic);
    }
    store->identity = *identity;
    store->names = names;
    return store->names.transactional_id;
}

static bool select_checkpoint(const struct kafka_store *store, const struct topic_tail *tail, struct checkpoint *stored,
                              struct buffer *state_buffer, struct error *error) {
    struct decoded_checkpoint selected = {};
    if (!checkpoint_selection_select(tail->values, tail->value_count, store->ordinal_scope, &selected, error) &&
        !store->identity.can_discard_checkpoint)
        return error_add_context(error, "topic \"%s\"", store->names.topic);
    buffer_free(state_buffer);
    *state_buffer = selected.state_buffer;
    *stored = selected.checkpoint;
    /* Release 0.1 stores a checkpoint only with --exactly-once, and advances the slot past it without that flag. */
    if (stored->generation == 0 && !store->config->is_exactly_once) *stored = (struct checkpoint){};
    if (checkpoint_exists(stored)) stored->system_id = store->identity.system_id;
    return true;
}

static bool read_checkpoint(const struct kafka_store *store, struct checkpoint *stored, struct buffer *state_buffer,
                            const struct cancel_token *cancel_token, struct error *error) {
    struct topic_tail tail = {};
    bool is_read = compacted_topic_read_tail(store->topic, get_record_key(store), &tail, cancel_token, error);
    if (!is_read) annotate_topic_error(store, error);
    bool is_selected = is_read && select_checkpoint(store, &tail, stored, state_buffer, error);
    topic_tail_free(&tail);
    return is_selected;
}

static bool prepare_topic(const struct kafka_store *store, struct kafka_producer *producer, struct error *error) {
    /* The writer connects while the checkpoint is read, because each term starts with a write. */
    if (!producer && !compacted_topic_open_writer(store->topic, error)) return false;
    if (!compacted_topic_create_if_missing(store->topic, error)) return annotate_topic_error(store, error);
    if (!producer) return true;
    if (!compacted_topic_attach_producer(store->topic, producer, error)) return annotate_topic_error(store, error);
    return kafka_producer_init_transactions(producer, error);
}

static bool load_checkpoint(void *self, struct kafka_producer *producer, struct checkpoint *stored,
                            struct buffer *state_buffer, const struct cancel_token *cancel_token, struct error *error) {
    const struct kafka_store *store = self;
    if (prepare_topic(store, producer, error) && read_checkpoint(store, stored, state_buffer, cancel_token, error))
        return true;
    /* Clients that may still be authenticating are kept. Others are replaced, so that they read rotated secrets. */
    if (error->code != ERROR_CODE_KAFKA_NO_RESPONSE) compacted_topic_disconnect(store->topic);
    return false;
}

static bool encode_checkpoint(struct kafka_store *store, const struct checkpoint *checkpoint, struct buffer *json,
                              struct error *error) {
    return checkpoint_json_encode(checkpoint, ++store->sequence, store->ordinal_scope, json, error);
}

static bool commit_checkpoint(void *self, struct kafka_producer *producer, const struct checkpoint *checkpoint,
                              struct error *error) {
    struct kafka_store *store = self;
    if (!checkpoint) return kafka_producer_commit_transaction(producer, error);
    struct buffer json = {};
    bool is_committed =
        encode_checkpoint(store, checkpoint, &json, error) &&
        compacted_topic_commit_value(store->topic, producer, get_record_key(store), buffer_get_slice(&json), error);
    buffer_free(&json);
    if (!is_committed && error->code == ERROR_CODE_KAFKA_TOPIC_DENIED) annotate_topic_error(store, error);
    return is_committed;
}

static bool write_value(const struct kafka_store *store, struct slice value, const struct cancel_token *cancel_token,
                        struct error *error) {
    if (compacted_topic_write_value(store->topic, get_record_key(store), value, cancel_token, error)) return true;
    return annotate_topic_error(store, error);
}

static bool store_checkpoint(void *self, const struct checkpoint *checkpoint, const struct cancel_token *cancel_token,
                             struct error *error) {
    struct kafka_store *store = self;
    struct buffer json = {};
    bool is_stored = encode_checkpoint(store, checkpoint, &json, error) &&
                     write_value(store, buffer_get_slice(&json), cancel_token, error);
    buffer_free(&json);
    return is_stored;
}

static void close_reader(void *self) {
    const struct kafka_store *store = self;
    if (store->topic) compacted_topic_close_reader(store->topic);
}

static void disconnect_store(void *self) {
    const struct kafka_store *store = self;
    if (store->topic) compacted_topic_disconnect(store->topic);
}

static void destroy_store(void *self) {
    struct kafka_store *store = self;
    compacted_topic_close(store->topic);
    free(store);
}

static const struct checkpoint_store_ops kafka_store_ops = {
    .bind_source = bind_source,
    .load_checkpoint = load_checkpoint,
    .commit_checkpoint = commit_checkpoint,
    .store_checkpoint = store_checkpoint,
    .close_reader = close_reader,
    .disconnect = disconnect_store,
    .destroy = destroy_store,
};

struct checkpoint_store kafka_store_create(const struct kafka_config *config, const char *publication,
                                           bool reads_messages) {
    struct kafka_store *store = memory_allocate(1, sizeof *store);
    store->config = config;
    snprintf(store->ordinal_scope, sizeof store->ordinal_scope, "%s%s", publication, reads_messages ? "+messages" : "");
    return (struct checkpoint_store){.self = store, .ops = &kafka_store_ops};
}

/* Binds `store` to `identity`, and sets `*exists` to whether its topic exists. */
static bool find_topic(struct kafka_store *store, const struct source_identity *identity, bool *exists,
                       struct error *error) {
    bind_source(store, identity);
    for (int attempt = 0; attempt < MAX_CONNECT_ATTEMPTS; attempt++) {
        if (compacted_topic_query_existence(store->topic, exists, error)) return true;
        if (error->code != ERROR_CODE_KAFKA_NO_RESPONSE) break;
    }
    return annotate_topic_error(store, error);
}

bool kafka_store_load(const struct kafka_config *config, const struct source_identity *identity,
                      const char *publication, bool reads_messages, struct checkpoint *stored,
                      struct buffer *state_buffer, struct error *error) {
    struct kafka_store *store = kafka_store_create(config, publication, reads_messages).self;
    *stored = (struct checkpoint){};
    bool exists = false;
    bool is_loaded = find_topic(store, identity, &exists, error);
    if (is_loaded && exists) is_loaded = read_checkpoint(store, stored, state_buffer, nullptr, error);
    destroy_store(store);
    return is_loaded;
}

bool kafka_store_remove(const struct kafka_config *config, const struct source_identity *identity,
                        struct error *error) {
    struct kafka_store *store = kafka_store_create(config, "", false).self;
    bool exists = false;
    bool is_removed = find_topic(store, identity, &exists, error);
    if (is_removed && exists) is_removed = write_value(store, (struct slice){}, nullptr, error);
    destroy_store(store);
    return is_removed;
}

static bool check_topic_access(const struct kafka_store *store, bool exists, enum topic_access *access,
                               struct error *error) {
    struct topic_tail tail = {};
    bool is_readable = !exists || compacted_topic_read_tail(store->topic, get_record_key(store), &tail, nullptr, error);
    topic_tail_free(&tail);
    if (is_readable && compacted_topic_check_access(store->topic, access, error)) return true;
    return annotate_topic_error(store, error);
}

bool kafka_store_check_access(const struct kafka_config *config, const struct source_identity *identity,
                              enum topic_access *access, struct error *error) {
    struct kafka_store *store = kafka_store_create(config, "", false).self;
    bool exists = false;
    bool is_allowed = find_topic(store, identity, &exists, error) && check_topic_access(store, exists, access, error);
    destroy_store(store);
    return is_allowed;
}
