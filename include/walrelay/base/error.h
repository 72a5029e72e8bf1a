/* An error is a value that the caller owns: a message that names the object and the cause, and a hint that says how to
 * fix it. It is returned up the call stack and logged once. Code branches on `kind`, `cause` and `code`, never on the
 * text. Any thread.
 *
 * The struct is 4 kB, so the per-event path must not zero or copy one: use error_clear. */
#pragma once

#include "walrelay/base/memory.h"

/* Decides between retrying and exiting. The order matters to error_requires_action. */
enum error_kind {
    ERROR_NONE,
    ERROR_STANDBY,         /* another process holds the slot */
    ERROR_TRANSIENT,       /* a retry is expected to succeed */
    ERROR_ACTION_REQUIRED, /* an operator must act before a retry can succeed */
    ERROR_UNDELIVERABLE,   /* like ERROR_ACTION_REQUIRED, and caused by one event */
    ERROR_USAGE,           /* the configuration is invalid */
};

/* The component at fault. Each has an entry in docs/runbook.md. */
enum error_cause {
    CAUSE_NONE,
    CAUSE_POSTGRES, /* connection, authentication or server settings */
    CAUSE_SLOT,
    CAUSE_GAP,    /* events may have been missed, or delivered commits were erased */
    CAUSE_OUTBOX, /* a table, a column or the publication */
    CAUSE_KAFKA,  /* connection, authentication or transactions */
    CAUSE_TOPIC,
    CAUSE_EVENT,
    CAUSE_DEAD_LETTERS,
    CAUSE_REGISTRY,
    CAUSE_COUNT,
};

/* Identifies the failures that a caller handles specially. Internal: never printed or stored. */
enum error_code {
    ERROR_CODE_NONE,
    ERROR_CODE_CANCELLED,          /* the operation's cancel token was cancelled */
    ERROR_CODE_TIMEOUT,            /* the operation's deadline passed */
    ERROR_CODE_KAFKA_NO_RESPONSE,  /* a Kafka request timed out, and librdkafka reported no cause */
    ERROR_CODE_KAFKA_TOPIC_DENIED, /* an ACL or a broker policy rejected a request about a topic */
    ERROR_CODE_TOPIC_MISSING,      /* the topic does not exist */
    ERROR_CODE_GAP,                /* the slot, the WAL or a table does not continue the checkpoint */
};

/* Large enough for a hint that contains a CREATE TABLE statement with identifiers of the maximum length. */
constexpr int ERROR_TEXT_SIZE = 2048;

struct error {
    enum error_kind kind;
    char message[ERROR_TEXT_SIZE];
    char hint[ERROR_TEXT_SIZE]; /* empty when there is none; users see it as "Remedy:" and the JSON field "remedy" */
    enum error_cause cause;     /* CAUSE_NONE until a caller assigns one */
    enum error_code code;
};

/* The setters return false, so that a failing function can end with `return error_set(...)`. Format arguments may point
 * into `error`. Text that does not fit is truncated at a UTF-8 character boundary. */

/* Sets the kind and the message, and resets the hint, the cause and the code. */
PRINTF_LIKE(3, 4) bool error_set(struct error *error, enum error_kind kind, const char *format, ...);
/* Replaces the hint. */
PRINTF_LIKE(2, 3) bool error_set_hint(struct error *error, const char *format, ...);
/* Replaces the message, and keeps every other field. */
PRINTF_LIKE(2, 3) bool error_set_message(struct error *error, const char *format, ...);
/* Prefixes the message with "<context>: ", and keeps every other field. */
PRINTF_LIKE(2, 3) bool error_add_context(struct error *error, const char *format, ...);
/* Sets the code. Call it after error_set. */
bool error_set_code(struct error *error, enum error_code code);
/* Sets the cause, unless `error` already has one. */
bool error_set_default_cause(struct error *error, enum error_cause cause);

/* Resets `error`, which may be uninitialised, to ERROR_NONE with empty texts. It does not zero the text arrays. */
static inline void error_clear(struct error *error) {
    error->kind = ERROR_NONE;
    error->cause = CAUSE_NONE;
    error->code = ERROR_CODE_NONE;
    error->message[0] = '\0';
    error->hint[0] = '\0';
}

/* True when a retry cannot succeed until an operator has acted. */
static inline bool error_requires_action(const struct error *error) {
    return error->kind >= ERROR_ACTION_REQUIRED;
}
