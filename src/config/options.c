#include "walrelay/config/options.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define FIELD(kind, member) .type = (kind), .offset = offsetof(struct settings, member)

const struct option options[] = {
    {"database", FIELD(OPTION_TEXT, database), "URI", .implied = "libpq's PG* variables", .commands = FOR_ALL,
     .help = "PostgreSQL, as a URI or key=value pairs. Of several hosts, the primary is used."},
    {"database-password-file", FIELD(OPTION_TEXT, database_password_file), "FILE", .commands = FOR_ALL,
     .help = "A file that holds PostgreSQL's password, and is read again for each connection."},
    {"database-auth", FIELD(OPTION_CHOICE, database_auth), "password|rds-iam", "password", .commands = FOR_ALL,
     .help = "With rds-iam, the password is a token signed with AWS credentials."},
    {"brokers", FIELD(OPTION_TEXT, brokers), "HOSTS", .commands = FOR_ALL,
     .help = "Kafka's bootstrap servers: HOST:PORT, separated by commas."},
    {"kafka-property", 'X', FIELD(OPTION_PAIRS, kafka_properties), "KEY=VALUE", .commands = FOR_ALL,
     .help = "Any librdkafka property. One that would break a guarantee is refused."},
    {"kafka-property-file", FIELD(OPTION_PAIRS, kafka_property_files), "KEY=FILE", .commands = FOR_ALL,
     .help = "A property whose value, such as sasl.password's, is in a file. A changed file needs no restart."},
    {"kafka-auth", FIELD(OPTION_CHOICE, kafka_auth), "properties|msk-iam", "properties", .commands = FOR_ALL,
     .help = "Log in to Kafka as the properties say, or to Amazon MSK with AWS credentials."},
    {"aws-region", FIELD(OPTION_TEXT, aws_region), "REGION", .implied = "the one in the host's name, else AWS_REGION",
     .commands = FOR_ALL, .help = "The region that rds-iam and msk-iam sign for."},
    {"config", FIELD(OPTION_TEXT, config), "FILE", .commands = FOR_ALL,
     .help = "A Debezium connector: JSON, properties, a Strimzi resource or Debezium Server's properties. It replaces "
             "the defaults; flags beat it."},
    {"worker-config", FIELD(OPTION_TEXT, worker_config), "FILE", .commands = FOR_ALL,
     .help = "A Kafka Connect worker's properties, for its brokers and security, and with --config its converters."},
    {"slot", FIELD(OPTION_TEXT, slot), "NAME", .implied = "walrelay_<database>", .commands = FOR_ALL,
     .help = "The replication slot. Relays that name the same one are a leader and standbys."},
    {"publication", FIELD(OPTION_TEXT, publication), "NAME", "walrelay", .commands = FOR_ALL,
     .help = "The publication. The first start creates it."},
    {"table", FIELD(OPTION_LIST, tables), "TABLE", "public.outbox", .commands = FOR_ALL,
     .help = "An outbox table; for a partitioned one, its root."},
    {"message-prefix", FIELD(OPTION_LIST, message_prefixes), "PREFIX", .commands = FOR_ALL,
     .help = "Relay pg_logical_emit_message calls with this prefix, whose JSON members are the columns. No table is "
             "then needed."},
    {"topic", FIELD(OPTION_TEXT, topic), "TEMPLATE", "outbox.event.${routedByValue}", .commands = FOR_ALL,
     .help = "The topic; ${routedByValue} stands for the value of the --route-by column."},
    {"route-by", FIELD(OPTION_TEXT, route_by), "COLUMN", .implied = "aggregate_type", .commands = FOR_ALL,
     .help = "The column that picks the topic."},
    {"key-column", FIELD(OPTION_TEXT, key_column), "COLUMN", .implied = "aggregate_id", .commands = FOR_ALL,
     .help = "The column that becomes the record's key."},
    {"id-column", FIELD(OPTION_TEXT, id_column), "COLUMN", .implied = "id", .commands = FOR_ALL,
     .help = "The column that becomes the id header."},
    {"payload-column", FIELD(OPTION_TEXT, payload_column), "COLUMN", .implied = "payload", .commands = FOR_ALL,
     .help = "The column that becomes the record's value."},
    {"header", FIELD(OPTION_LIST, headers), "COLUMN[:NAME]", .commands = FOR_ALL,
     .help = "A further column to send as a header, under its own name or NAME."},
    {"headers-column", FIELD(OPTION_TEXT, headers_column), "COLUMN", .commands = FOR_ALL,
     .help = "A column that holds a JSON object, each of whose members is sent as a header."},
    {"key-format", FIELD(OPTION_CHOICE, key_converter.format), "raw|json|json-schema", "raw", .commands = FOR_ALL,
     .help = "The text as it is, or Connect's JsonConverter without and with schemas."},
    {"value-format", FIELD(OPTION_CHOICE, value_converter.format), "raw|json|json-schema|avro|protobuf", "raw",
     .commands = FOR_ALL, .help = "The same, for the value; or avro or protobuf, by --schema-registry."},
    {"cloudevents", FIELD(OPTION_CHOICE, cloudevents), "off|binary|structured", "off", .commands = FOR_ALL,
     .help = "Send CloudEvents 1.0, with the attributes in headers or around the payload."},
    {"cloudevents-source", FIELD(OPTION_TEXT, cloudevents_source), "URI", "/" ROUTE_PLACEHOLDER, .commands = FOR_ALL,
     .help = "Their source attribute, in which ${routedByValue} may stand once."},
    {"cloudevents-content-type", FIELD(OPTION_TEXT, cloudevents_content_type), "TYPE", .implied = "by the payload",
     .commands = FOR_ALL, .help = "The media type of their data."},
    {"schema-registry", FIELD(OPTION_TEXT, registry.url), "URL", .commands = FOR_ALL,
     .help = "A registry with Confluent's API."},
    {"subject", FIELD(OPTION_TEXT, subject), "TEMPLATE", "${topic}-value", .commands = FOR_ALL,
     .help = "The schema's subject, made of ${topic}, ${routedByValue} and ${eventType}."},
    {"version-column", FIELD(OPTION_TEXT, version_column), "COLUMN", .commands = FOR_ALL,
     .help = "The column that pins the subject's version. Without it, or when it is NULL, the latest is used."},
    {"protobuf-message", FIELD(OPTION_TEXT, protobuf_message), "TEMPLATE", .implied = "the only one, else ${eventType}",
     .commands = FOR_ALL, .help = "Which message of the schema the payload is."},
    {"registry-refresh", FIELD(OPTION_DURATION, registry.refresh_ms), "DURATION", "1m", .commands = FOR_ALL,
     .help = "How often a subject's latest version is asked for again."},
    {"registry-login-file", FIELD(OPTION_TEXT, registry.login_file), "FILE", .commands = FOR_ALL,
     .help = "Holds USER:PASSWORD, for the registry's basic authentication."},
    {"registry-token-file", FIELD(OPTION_TEXT, registry.token_file), "FILE", .commands = FOR_ALL,
     .help = "Holds a bearer token for it."},
    {"registry-ca", FIELD(OPTION_TEXT, registry.ca_file), "FILE", .implied = "the system's", .commands = FOR_ALL,
     .help = "The authorities that may sign its certificate, as PEM."},
    {"registry-certificate", FIELD(OPTION_TEXT, registry.certificate_file), "FILE", .commands = FOR_ALL,
     .help = "A client certificate for it, as PEM."},
    {"registry-key", FIELD(OPTION_TEXT, registry.key_file), "FILE", .commands = FOR_ALL,
     .help = "That certificate's key."},
    {"order-by", FIELD(OPTION_LIST, order_by), "COLUMN", .implied = "an integer id, else created_at, then id",
     .commands = FOR_ALL, .help = "The order of rows that are read from the table, not the stream."},
    {"time-column", FIELD(OPTION_TEXT, time_column), "COLUMN", .implied = "created_at", .commands = FOR_ALL,
     .help = "The column that gives a row its age."},
    {"source", FIELD(OPTION_CHOICE, source), "stream|poll", "stream", .commands = FOR_ALL,
     .help = "Read the WAL, or, without logical replication, poll for rows that have no mark."},
    {"poll-interval", FIELD(OPTION_DURATION, poll_interval_ms), "DURATION", "100ms", .commands = FOR_ALL,
     .help = "How often an idle outbox is polled. NOTIFY walrelay ends the wait."},
    {"mark-published", FIELD(OPTION_SWITCH, mark_published), .commands = FOR_ALL,
     .help = "Mark each row once it is delivered, or has been parked."},
    {"published-column", FIELD(OPTION_LIST, published_columns), "COLUMN[=VALUE]",
     .implied = "published and published_at", .commands = FOR_ALL,
     .help = "Set on a delivered row: to true, the time, or VALUE. The first says whether a row is marked."},
    {"failed-column", FIELD(OPTION_LIST, failed_columns), "COLUMN[=VALUE]",
     .implied = "failed, failed_at, failure_reason and last_error", .commands = FOR_ALL,
     .help = "Set on a parked row: to true, the time, the reason, or VALUE."},
    {"retain", FIELD(OPTION_DURATION, retain_ms), "AGE", .commands = FOR_ALL,
     .help = "Delete rows that are older than this, such as 24h or 7d, and proven delivered."},
    {"retain-window", FIELD(OPTION_WINDOW, retain_window), "HH:MM-HH:MM", .commands = FOR_ALL,
     .help = "Delete them only between these times of day, in UTC."},
    {"archive-table", FIELD(OPTION_TEXT, archive_table), "TABLE", .commands = FOR_ALL,
     .help = "Move them to this table instead."},
    {"dead-letter-table", FIELD(OPTION_TEXT, dead_letter_table), "TABLE", .commands = FOR_ALL,
     .help = "Park undeliverable events in this table instead of blocking. It is created if missing."},
    {"exactly-once", FIELD(OPTION_SWITCH, exactly_once), .commands = FOR_ALL,
     .help = "Send in Kafka transactions, so that read_committed consumers see no duplicates."},
    {"http", FIELD(OPTION_TEXT, http), "ADDRESS:PORT", .commands = FOR_RUN | FOR_PROBE,
     .help = "Serve /metrics, /livez, /readyz, /status and a page at /."},
    {"group", FIELD(OPTION_LIST, groups), "GROUP", .commands = FOR_RUN | FOR_STATUS | FOR_FIND,
     .help = "A consumer group whose lag is reported."},
    {"log-format", FIELD(OPTION_CHOICE, log_format), "text|json", "text", .commands = FOR_ALL,
     .help = "The form of the log's lines."},
    {"json", FIELD(OPTION_SWITCH, json),
     .commands = FOR_CHECK | FOR_TAIL | FOR_STATUS | FOR_FIND | FOR_VERIFY | FOR_REPLAY,
     .help = "Print JSON instead of text."},
    {"last", FIELD(OPTION_COUNT, last), "N", .commands = FOR_TAIL,
     .help = "Print the records of the table's last N rows, and exit."},
    {"role", FIELD(OPTION_TEXT, role), "NAME", "walrelay", .commands = FOR_SQL,
     .help = "The role that the relay logs in as."},
    {"partitioned", FIELD(OPTION_SWITCH, partitioned), .commands = FOR_SQL,
     .help = "Partition the outbox by created_at."},
    {"shards", FIELD(OPTION_COUNT, shards), "N", .commands = FOR_SQL,
     .help = "Split the outbox by key over N publications and slots, for one relay each. At most 64."},
    {"since", FIELD(OPTION_TEXT, since), "AGE|TIME", .commands = FOR_VERIFY | FOR_REPLAY,
     .help = "Rows from this long ago, such as 2h, or from this time, such as 2027-01-31T14:00Z."},
    {"until", FIELD(OPTION_TEXT, until), "AGE|TIME", .commands = FOR_VERIFY | FOR_REPLAY,
     .help = "Rows from before this."},
    {"id", FIELD(OPTION_LIST, ids), "ID", .commands = FOR_VERIFY | FOR_REPLAY, .help = "The row with this id."},
    {"key", FIELD(OPTION_LIST, keys), "KEY", .commands = FOR_VERIFY | FOR_REPLAY,
     .help = "Rows with this in the key column."},
    {"where", FIELD(OPTION_TEXT, where), "SQL", .commands = FOR_VERIFY | FOR_REPLAY,
     .help = "Rows that meet this condition, which runs in a read-only transaction."},
    {"to-topic", FIELD(OPTION_TEXT, to_topic), "NAME", .commands = FOR_REPLAY,
     .help = "Send the records to this topic."},
    {"to-original", FIELD(OPTION_SWITCH, to_original), .commands = FOR_REPLAY,
     .help = "Send the records to their own topics, where consumers will see them again."},
    {"rate", FIELD(OPTION_COUNT, rate), "N", .commands = FOR_REPLAY, .help = "Send at most N events a second."},
    {"dry-run", FIELD(OPTION_SWITCH, dry_run), .commands = FOR_REPLAY,
     .help = "Say what would be sent, and send nothing."},
    {"until-caught-up", FIELD(OPTION_SWITCH, until_caught_up), .commands = FOR_RUN,
     .help = "Deliver and confirm what was committed before the start, then exit."},
    {"backfill", FIELD(OPTION_BACKFILL, backfill_ms), "all|none|AGE", "all", .commands = FOR_SLOT_CREATE,
     .help = "Which of the table's rows to send first. An age, such as 24h, is measured on --time-column."},
    {"force", FIELD(OPTION_SWITCH, force), .commands = FOR_SLOT_DROP,
     .help = "Drop the slot even though events are undelivered."},
    {"all", FIELD(OPTION_SWITCH, all), .commands = FOR_LETTER_RETRY, .help = "Every dead letter, instead of one ID."},
    {"give-up-after", FIELD(OPTION_DURATION, give_up_after_ms), "DURATION", "30s", .commands = FOR_ALL,
     .help = "How long one-shot commands and --until-caught-up wait out an outage."},
    {"retry-min", FIELD(OPTION_DURATION, retry.min_ms), "DURATION", "50ms", .commands = FOR_ALL,
     .help = "The first delay after an outage. It doubles with each failure."},
    {"retry-max", FIELD(OPTION_DURATION, retry.max_ms), "DURATION", "500ms", .commands = FOR_ALL,
     .help = "The longest delay during an outage."},
    {"retry-blocked", FIELD(OPTION_DURATION, retry.blocked_ms), "DURATION", "2s", .commands = FOR_ALL,
     .help = "How often a blocked relay looks whether the cause is mended."},
};

const size_t option_count = COUNT_OF(options);

const struct option *option_named(const char *name) {
    for (const struct option *option = options; option < options + option_count; option++)
        if (strcmp(option->name, name) == 0) return option;
    return NULL;
}

void option_variable(const struct option *option, char name[VARIABLE_NAME_SIZE]) {
    snprintf(name, VARIABLE_NAME_SIZE, "WALRELAY_%s", option->name);
    for (char *at = name; *at; at++) *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
}

static bool is_one_of(const char *text, const char *const *words) {
    for (; *words; words++)
        if (strcasecmp(text, *words) == 0) return true;
    return false;
}

static bool parse_switch(const char *text, bool *value) {
    *value = is_one_of(text, (const char *const[]){"true", "yes", "on", "1", NULL});
    return *value || is_one_of(text, (const char *const[]){"false", "no", "off", "0", NULL});
}

static bool parse_duration(const char *text, uint64_t *milliseconds) {
    return text_to_milliseconds(text, milliseconds) && *milliseconds > 0;
}

static bool parse_backfill(const char *text, uint64_t *milliseconds) {
    *milliseconds = strcasecmp(text, "all") == 0 ? BACKFILL_ALL : BACKFILL_NONE;
    return is_one_of(text, (const char *const[]){"all", "none", NULL}) || parse_duration(text, milliseconds);
}

static bool parse_choice(const char *text, const char *choices, unsigned *index) {
    *index = 0;
    for (size_t length; *choices; choices += length + (choices[length] == '|'), ++*index) {
        length = strcspn(choices, "|");
        if (strlen(text) == length && strncasecmp(text, choices, length) == 0) return true;
    }
    return false;
}

/* H:MM or HH:MM, up to 24:00. */
static bool parse_time_of_day(struct slice text, unsigned *minutes) {
    uint64_t hour, minute;
    text = text_trim(text);
    if (text.len < strlen("H:MM") || text.len > strlen("HH:MM") || text.ptr[text.len - 3] != ':' ||
        !text_to_u64((struct slice){text.ptr, text.len - 3}, &hour) ||
        !text_to_u64((struct slice){text.ptr + text.len - 2, 2}, &minute))
        return false;
    *minutes = (unsigned)(hour * 60 + minute);
    return minute < 60 && *minutes <= 24 * 60;
}

static const char *past_uri(const char *text) {
    while (isalnum((unsigned char)*text) ||
           (*text && strchr("-._~:/?#[]@!$&'()*+,;=%", *text) && !text_starts_with(text, "${")))
        text++;
    return text;
}

static bool is_source(const char *text) {
    text = past_uri(text);
    if (text_starts_with(text, ROUTE_PLACEHOLDER)) text = past_uri(text + strlen(ROUTE_PLACEHOLDER));
    return !*text;
}

static bool parse_window(const char *text, struct daily_window *window) {
    const char *dash = strchr(text, '-');
    return dash && parse_time_of_day((struct slice){text, (size_t)(dash - text)}, &window->from) &&
           parse_time_of_day(slice_of(dash + 1), &window->until) && window->from != window->until &&
           window->from < 24 * 60;
}

static bool is_header(const char *text) {
    const char *colon = strchr(text, ':');
    return !colon || (colon > text && colon[1]);
}

/* Returns what was expected, or NULL once the text is stored. */
static const char *store(const struct option *option, const char *text, void *field) {
    switch (option->type) {
    case OPTION_TEXT:
        if (option->offset == offsetof(struct settings, cloudevents_source) && !is_source(text))
            return "a URI such as //shop.example/orders, without spaces, and with ${routedByValue} at most once";
        if (option->offset == offsetof(struct settings, cloudevents_content_type) && !strchr(text, '/'))
            return "a media type, such as application/xml";
        free(*(char **)field);
        *(char **)field = must_strdup(text);
        return NULL;
    case OPTION_LIST:
    case OPTION_PAIRS:
        if (option->offset == offsetof(struct settings, headers) && !is_header(text)) return option->placeholder;
        text_list_add(field, slice_of(text));
        return NULL;
    case OPTION_SWITCH:
        return parse_switch(text, field) ? NULL : "true or false";
    case OPTION_DURATION:
        return parse_duration(text, field) ? NULL
                                           : "a whole number above 0 and a unit, such as 500ms, 30s, 5m, 24h or 7d";
    case OPTION_COUNT:
        return text_to_u64(slice_of(text), field) && *(uint64_t *)field > 0 ? NULL : "a whole number above 0";
    case OPTION_WINDOW:
        return parse_window(text, field) ? NULL : "two different times of day in UTC, such as 02:00-04:00";
    case OPTION_CHOICE:
        return parse_choice(text, option->placeholder, field) ? NULL : option->placeholder;
    case OPTION_BACKFILL:
        return parse_backfill(text, field) ? NULL : "all, none, or an age such as 30m, 24h or 7d";
    }
    return NULL;
}

bool option_set(const struct option *option, const char *where, struct slice value, struct settings *settings,
                struct error *err) {
    value = text_trim(value);
    if (value.len == 0) {
        error_set(err, ERROR_USAGE, "%s is empty", where);
        return error_remedy(err, "Give it a value, or leave it out.");
    }
    char *text = must_strndup(value.ptr, value.len);
    const char *expected = store(option, text, (char *)settings + option->offset);
    if (expected) {
        error_set(err, ERROR_USAGE, "%s cannot be \"%s\"", where, text);
        error_remedy(err, "Write %s.", expected);
    }
    free(text);
    return !expected;
}

void settings_free(struct settings *settings) {
    for (const struct option *option = options; option < options + option_count; option++) {
        void *field = (char *)settings + option->offset;
        if (option->type == OPTION_TEXT) free(*(char **)field);
        if (option->type == OPTION_LIST || option->type == OPTION_PAIRS) text_list_free(field);
    }
    free(settings->operand);
    text_list_free(&settings->warnings);
    arena_free(&settings->arena);
    *settings = (struct settings){0};
}
