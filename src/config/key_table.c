/* A key can have two definitions: the PROPERTY_SUPPORTED one applies when the key was read, and the other when it was
 * not, because of a flag or another key. An ignored key tunes or monitors machinery that walrelay does not have, or
 * affects only events that the outbox router drops. */
#include "walrelay/config/key_table.h"

#include "walrelay/base/property_scope.h"

#define SUPPORTED(pattern, effect) {.key = (pattern), .support = PROPERTY_SUPPORTED, .description = (effect)}
#define SUPPORTED_UNLESS_FLAG(pattern, effect, flag)                                                                   \
    {.key = (pattern), .support = PROPERTY_SUPPORTED, .description = (effect), .overriding_flag = (flag)}
#define IGNORED(pattern) {.key = (pattern), .support = PROPERTY_IGNORED, .description = PROPERTY_NO_EFFECT}

constexpr char TOPIC_PREFIX_EFFECT[] = "prefixes schema names, and the topic names that predicates match";
constexpr char CONNECTION_EFFECT[] = "configures the connection to PostgreSQL";
constexpr char TABLE_FILTER_EFFECT[] = "selects the outbox tables";
constexpr char COLUMN_FILTER_EFFECT[] = "selects the columns that the router receives";
constexpr char MESSAGE_FILTER_EFFECT[] = "selects the logical messages that are events";
constexpr char SNAPSHOT_MODE_EFFECT[] = "determines whether the first start sends the table's rows";
constexpr char SNAPSHOT_FILTER_EFFECT[] = "is rejected if the table's rows must be sent, and otherwise has no effect";
constexpr char TOPIC_CREATION_EFFECT[] = "determines how missing topics are created";
constexpr char PRODUCER_EFFECT[] = "configures the Kafka producer";
constexpr char AUTHENTICATION_EFFECT[] = "configures authentication to Kafka";
constexpr char TLS_EFFECT[] = "configures the TLS connection to Kafka";
constexpr char PREDICATE_EFFECT[] = "defines which records a transform applies to";

static const struct property_definition connector_keys[] = {
    SUPPORTED("connector.class", "identifies the file as a PostgreSQL connector"),
    SUPPORTED("name", "names the connector"),
    SUPPORTED("topic.prefix", TOPIC_PREFIX_EFFECT),
    SUPPORTED("topic.delimiter", "separates the parts of the topic names that predicates match"),
    SUPPORTED("schema.name.adjustment.mode", "determines whether schema names are sanitised for Avro"),
    SUPPORTED("errors.tolerance", "determines whether an undeliverable event is dead-lettered or blocks the relay"),
    SUPPORTED("exactly.once.support", "determines whether events are sent in Kafka transactions"),
    SUPPORTED("exactly.once.source.support", "determines whether events are sent in Kafka transactions"),
    {.key = "topic.naming.strategy",
     .support = PROPERTY_REJECTED,
     .description = "changes the topic names that predicates match",
     .no_op_value = "io.debezium.schema.SchemaTopicNamingStrategy"},
    IGNORED("tasks.max"),
    IGNORED("tasks.max.enforce"),
    IGNORED("config.action.reload"),
    IGNORED("transaction.boundary*"),
    IGNORED("offsets.storage.topic"),
    IGNORED("offset.*"),
    IGNORED("internal.*"),
    IGNORED("errors.log.*"),
    IGNORED("errors.retry.*"),
    IGNORED("errors.max.retries"),
    IGNORED("errors.deadletterqueue.*"),
    IGNORED("retriable.restart.connector.wait.ms"),
    IGNORED("event.processing.failure.handling.mode"),
    IGNORED("event.converting.failure.handling.mode"),
    IGNORED("poll.interval.ms"),
    IGNORED("max.batch.size"),
    IGNORED("max.queue.size"),
    IGNORED("max.queue.size.in.bytes"),
    IGNORED("query.fetch.size"),
    IGNORED("streaming.delay.ms"),
    IGNORED("topic.cache.size"),
    IGNORED("guardrail.*"),
    IGNORED("statistics.metrics.enabled"),
    IGNORED("custom.metric.tags"),
    IGNORED("openlineage.*"),
    IGNORED("notification.*"),
    IGNORED("extended.headers.enabled"),
    {},
};

static const struct property_definition database_keys[] = {
    SUPPORTED("database.hostname", CONNECTION_EFFECT),
    SUPPORTED("database.port", CONNECTION_EFFECT),
    SUPPORTED("database.user", CONNECTION_EFFECT),
    SUPPORTED("database.password", CONNECTION_EFFECT),
    SUPPORTED("database.dbname", CONNECTION_EFFECT),
    SUPPORTED("database.options", CONNECTION_EFFECT),
    SUPPORTED("database.sslmode", CONNECTION_EFFECT),
    SUPPORTED("database.sslrootcert", CONNECTION_EFFECT),
    SUPPORTED("database.sslcert", CONNECTION_EFFECT),
    SUPPORTED("database.sslkey", CONNECTION_EFFECT),
    SUPPORTED("database.sslpassword", CONNECTION_EFFECT),
    {.key = "database.initial.statements", .support = PROPERTY_WARNED, .description = "is not executed"},
    IGNORED("database.tcpKeepAlive"),
    IGNORED("database.query.timeout.ms"),
    IGNORED("database.sslfactory"),
    IGNORED("database.ApplicationName"),
    IGNORED("database.server.id"),
    IGNORED("database.connectionTimeZone"),
    IGNORED("database.history*"),
    IGNORED("schema.history.*"),
    IGNORED("schema.refresh.mode"),
    IGNORED("include.schema.*"),
    {},
};

static const struct property_definition slot_keys[] = {
    SUPPORTED("slot.name", "names the slot"),
    SUPPORTED("publication.name", "names the publication"),
    SUPPORTED("publication.autocreate.mode", "determines whether the relay creates or extends the publication"),
    {.key = "slot.drop.on.stop",
     .support = PROPERTY_WARNED,
     .description =
         "has no effect in walrelay, but Debezium drops the slot when it stops, so walrelay cannot take that slot over",
     .no_op_value = "false"},
    {.key = "slot.stream.params", .support = PROPERTY_REJECTED, .description = "changes the output of the slot"},
    IGNORED("plugin.name"),
    IGNORED("slot.max.retries"),
    IGNORED("slot.retry.delay.ms"),
    IGNORED("slot.failover"),
    IGNORED("publish.via.partition.root"),
    IGNORED("replica.identity.autoset.values"),
    IGNORED("lsn.flush.*"),
    IGNORED("flush.lsn.source"),
    IGNORED("status.update.interval.ms"),
    IGNORED("xmin.fetch.interval.ms"),
    {},
};

static const struct property_definition filter_keys[] = {
    SUPPORTED_UNLESS_FLAG("schema.include.list", TABLE_FILTER_EFFECT, "table"),
    SUPPORTED_UNLESS_FLAG("schema.exclude.list", TABLE_FILTER_EFFECT, "table"),
    SUPPORTED_UNLESS_FLAG("table.include.list", TABLE_FILTER_EFFECT, "table"),
    SUPPORTED_UNLESS_FLAG("table.exclude.list", TABLE_FILTER_EFFECT, "table"),
    SUPPORTED("column.include.list", COLUMN_FILTER_EFFECT),
    SUPPORTED("column.exclude.list", COLUMN_FILTER_EFFECT),
    SUPPORTED("message.prefix.include.list", MESSAGE_FILTER_EFFECT),
    SUPPORTED("message.prefix.exclude.list", MESSAGE_FILTER_EFFECT),
    SUPPORTED("signal.data.collection", "names a table that is not an outbox"),
    SUPPORTED("skipped.operations", "determines whether updates are detected"),
    IGNORED("table.ignore.builtin"),
    IGNORED("tombstones.on.delete"),
    IGNORED("truncate.handling.mode"),
    IGNORED("message.key.columns"),
    IGNORED("skip.messages.without.change"),
    IGNORED("sourceinfo.struct.maker"),
    {},
};

static const struct property_definition snapshot_keys[] = {
    SUPPORTED("snapshot.mode", SNAPSHOT_MODE_EFFECT),
    SUPPORTED("snapshot.mode.configuration.based.snapshot.data", SNAPSHOT_MODE_EFFECT),
    SUPPORTED("snapshot.mode.configuration.based.start.stream", SNAPSHOT_MODE_EFFECT),
    SUPPORTED("snapshot.select.statement.overrides", SNAPSHOT_FILTER_EFFECT),
    SUPPORTED("snapshot.include.collection.list", SNAPSHOT_FILTER_EFFECT),
    IGNORED("snapshot.delay.ms"),
    IGNORED("snapshot.fetch.size"),
    IGNORED("snapshot.lock*"),
    IGNORED("snapshot.max.threads"),
    IGNORED("snapshot.isolation.mode"),
    IGNORED("snapshot.query.mode"),
    IGNORED("snapshot.tables.order.by.row.count"),
    IGNORED("snapshot.select.statement.overrides.*"),
    IGNORED("snapshot.mode.configuration.based.*"),
    IGNORED("incremental.snapshot.*"),
    IGNORED("read.only"),
    IGNORED("signal.*"),
    {},
};

static const struct property_definition heartbeat_keys[] = {
    {.key = "heartbeat.action.query",
     .support = PROPERTY_WARNED,
     .description = "is not executed: walrelay advances an idle slot without writing"},
    {.key = "provide.transaction.metadata",
     .support = PROPERTY_WARNED,
     .description = "has no effect: transaction markers are not sent",
     .no_op_value = "false"},
    IGNORED("heartbeat.interval.ms"),
    IGNORED("heartbeat.topics.prefix"),
    IGNORED("topic.heartbeat.*"),
    IGNORED("topic.transaction"),
    {},
};

static const struct property_definition value_keys[] = {
    SUPPORTED("decimal.handling.mode", "determines how decimal columns are encoded"),
    SUPPORTED("binary.handling.mode", "determines how binary columns are encoded"),
    SUPPORTED("time.precision.mode", "determines how dates and times are encoded"),
    {.key = "column.mask.*", .support = PROPERTY_REJECTED, .description = "masks values"},
    {.key = "column.truncate.*", .support = PROPERTY_REJECTED, .description = "truncates values"},
    {.key = "column.propagate.source.type", .support = PROPERTY_REJECTED, .description = "adds parameters to schemas"},
    {.key = "datatype.propagate.source.type",
     .support = PROPERTY_REJECTED,
     .description = "adds parameters to schemas"},
    {.key = "field.name.adjustment.mode",
     .support = PROPERTY_REJECTED,
     .description = "renames columns",
     .no_op_value = "none"},
    {.key = "sanitize.field.names",
     .support = PROPERTY_REJECTED,
     .description = "renames columns",
     .no_op_value = "false"},
    {.key = "converters", .support = PROPERTY_REJECTED, .description = "converts values with Java code"},
    {.key = "post.processors", .support = PROPERTY_REJECTED, .description = "changes rows with Java code"},
    IGNORED("include.unknown.datatypes"),
    IGNORED("hstore.handling.mode"),
    IGNORED("interval.handling.mode"),
    IGNORED("money.fraction.digits"),
    IGNORED("unavailable.value.placeholder"),
    IGNORED("toasted.value.placeholder"),
    {},
};

static const struct property_definition legacy_keys[] = {
    SUPPORTED("database.server.name", TOPIC_PREFIX_EFFECT),
    SUPPORTED_UNLESS_FLAG("schema.whitelist", TABLE_FILTER_EFFECT, "table"),
    SUPPORTED_UNLESS_FLAG("schema.blacklist", TABLE_FILTER_EFFECT, "table"),
    SUPPORTED_UNLESS_FLAG("table.whitelist", TABLE_FILTER_EFFECT, "table"),
    SUPPORTED_UNLESS_FLAG("table.blacklist", TABLE_FILTER_EFFECT, "table"),
    SUPPORTED("column.whitelist", COLUMN_FILTER_EFFECT),
    SUPPORTED("column.blacklist", COLUMN_FILTER_EFFECT),
    SUPPORTED("message.prefix.whitelist", MESSAGE_FILTER_EFFECT),
    SUPPORTED("message.prefix.blacklist", MESSAGE_FILTER_EFFECT),
    {.key = "database.server.name",
     .support = PROPERTY_WARNED,
     .description = "has no effect when topic.prefix is set, as in Debezium"},
    {.key = "*.whitelist",
     .support = PROPERTY_WARNED,
     .description = "has no effect outside a 1.x file, as in Debezium; it was renamed to *.include.list"},
    {.key = "*.blacklist",
     .support = PROPERTY_WARNED,
     .description = "has no effect outside a 1.x file, as in Debezium; it was renamed to *.exclude.list"},
    {},
};

static const struct property_definition topic_creation_keys[] = {
    SUPPORTED("enable", TOPIC_CREATION_EFFECT),
    SUPPORTED("groups", TOPIC_CREATION_EFFECT),
    SUPPORTED("*.include", TOPIC_CREATION_EFFECT),
    SUPPORTED("*.exclude", TOPIC_CREATION_EFFECT),
    SUPPORTED("*.partitions", TOPIC_CREATION_EFFECT),
    SUPPORTED("*.replication.factor", TOPIC_CREATION_EFFECT),
    SUPPORTED("*.*", "sets a configuration of the topics that its group creates"),
    {.key = "groups",
     .support = PROPERTY_WARNED,
     .description = "has no effect without topic.creation.default.partitions"},
    {.key = "*.*",
     .support = PROPERTY_WARNED,
     .description =
         "has no effect: it requires topic.creation.default.partitions, and its group in topic.creation.groups"},
    IGNORED("enable"),
    {},
};

static const struct property_definition producer_keys[] = {
    SUPPORTED("bootstrap.servers", "names the brokers"),
    SUPPORTED("client.id", PRODUCER_EFFECT),
    SUPPORTED("compression.type", PRODUCER_EFFECT),
    SUPPORTED("max.request.size", PRODUCER_EFFECT),
    SUPPORTED("partitioner.class", "must keep the default partitioning"),
    SUPPORTED("partitioner.ignore.keys", "must keep the default partitioning"),
    SUPPORTED("security.protocol", AUTHENTICATION_EFFECT),
    SUPPORTED("sasl.mechanism", AUTHENTICATION_EFFECT),
    SUPPORTED("sasl.jaas.config", AUTHENTICATION_EFFECT),
    SUPPORTED("sasl.login.callback.handler.class", AUTHENTICATION_EFFECT),
    SUPPORTED("sasl.oauthbearer.token.endpoint.url", AUTHENTICATION_EFFECT),
    SUPPORTED("sasl.oauthbearer.client.credentials.client.id", AUTHENTICATION_EFFECT),
    SUPPORTED("sasl.oauthbearer.client.credentials.client.secret", AUTHENTICATION_EFFECT),
    SUPPORTED("sasl.oauthbearer.scope", AUTHENTICATION_EFFECT),
    SUPPORTED("ssl.truststore.type", TLS_EFFECT),
    SUPPORTED("ssl.truststore.location", TLS_EFFECT),
    SUPPORTED("ssl.truststore.password", TLS_EFFECT),
    SUPPORTED("ssl.truststore.certificates", TLS_EFFECT),
    SUPPORTED("ssl.keystore.type", TLS_EFFECT),
    SUPPORTED("ssl.keystore.location", TLS_EFFECT),
    SUPPORTED("ssl.keystore.password", TLS_EFFECT),
    SUPPORTED("ssl.keystore.key", TLS_EFFECT),
    SUPPORTED("ssl.keystore.certificate.chain", TLS_EFFECT),
    SUPPORTED("ssl.key.password", TLS_EFFECT),
    SUPPORTED("ssl.endpoint.identification.algorithm", TLS_EFFECT),
    {.key = "interceptor.classes",
     .support = PROPERTY_WARNED,
     .description = "has no effect: walrelay cannot run Java interceptors"},
    IGNORED("acks"),
    IGNORED("retries"),
    IGNORED("enable.idempotence"),
    IGNORED("*.ms"),
    IGNORED("batch.size"),
    IGNORED("buffer.memory"),
    IGNORED("max.in.flight.requests.per.connection"),
    IGNORED("*.bytes"),
    IGNORED("*.serializer"),
    IGNORED("client.*"),
    IGNORED("compression.*"),
    IGNORED("ssl.*"),
    IGNORED("sasl.*"),
    IGNORED("security.protocol"),
    IGNORED("bootstrap.servers"),
    IGNORED("max.request.size"),
    {},
};

static const struct property_definition other_client_keys[] = {
    IGNORED("admin.override.*"),
    IGNORED("consumer.override.*"),
    {},
};

static const struct property_definition chain_keys[] = {
    SUPPORTED("transforms", "lists the transforms, in order"),
    SUPPORTED("predicates", PREDICATE_EFFECT),
    SUPPORTED("predicates.*", PREDICATE_EFFECT),
    {},
};

static const struct property_definition converter_keys[] = {
    SUPPORTED("key.converter", "determines how the key is encoded"),
    SUPPORTED("key.converter.*", "determines how the key is encoded"),
    SUPPORTED("value.converter", "determines how the value is encoded"),
    SUPPORTED("value.converter.*", "determines how the value is encoded"),
    SUPPORTED("header.converter", "determines how headers are encoded"),
    SUPPORTED("header.converter.*", "determines how headers are encoded"),
    IGNORED("*.converter.schemas.enable"),
    IGNORED("*.converter.schemas.cache.size"),
    IGNORED("*.converter.decimal.format"),
    IGNORED("*.converter.replace.null.with.default"),
    IGNORED("*.converter.delegate.converter.type*"),
    IGNORED("*.converter.schema.registry.url"),
    {},
};

const struct key_group key_groups[] = {
    {.title = "Connector", .prefix = "", .definitions = connector_keys},
    {.title = "Database", .prefix = "", .definitions = database_keys},
    {.title = "Slot and publication", .prefix = "", .definitions = slot_keys},
    {.title = "Filters", .prefix = "", .definitions = filter_keys},
    {.title = "Snapshot", .prefix = "", .definitions = snapshot_keys},
    {.title = "Heartbeats and transaction metadata", .prefix = "", .definitions = heartbeat_keys},
    {.title = "Column values", .prefix = "", .definitions = value_keys},
    {.title = "Debezium 1.x names", .prefix = "", .definitions = legacy_keys},
    {.title = "Topic creation", .prefix = "topic.creation.", .definitions = topic_creation_keys},
    {.title = "Producer", .prefix = PRODUCER_OVERRIDE_PREFIX, .definitions = producer_keys},
    {.title = "Other Kafka clients", .prefix = "", .definitions = other_client_keys},
    {.title = "Transforms and predicates", .prefix = "", .definitions = chain_keys},
    {.title = "Converters", .prefix = "", .definitions = converter_keys},
};

const size_t key_group_count = COUNT_OF(key_groups);
