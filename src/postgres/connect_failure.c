#include "connect_failure.h"

#include <ctype.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "walrelay/base/strings.h"
#include "walrelay/postgres/sql.h"

#define SQLSTATE_CHARACTERS "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define IDENTIFIER_CHARACTERS SQLSTATE_CHARACTERS "abcdefghijklmnopqrstuvwxyz_"
/* Follows the severity, and labels such as DETAIL and LOCATION. */
#define LABEL_END ":  "
#define CLIENT_CERTIFICATE_HINT                                                                                        \
    "sslcert and sslkey in --database: a certificate for this user, from an authority in the server's ssl_ca_file."

constexpr size_t SQLSTATE_LENGTH = 5;

static const struct reason_description {
    enum error_kind kind;
    const char *hint;
} REASON_DESCRIPTIONS[] = {
    [CONNECT_CLIENT_CERTIFICATE_REJECTED] = {.kind = ERROR_ACTION_REQUIRED, .hint = "Set " CLIENT_CERTIFICATE_HINT},
    [CONNECT_PASSWORD_REJECTED] = {.kind = ERROR_ACTION_REQUIRED,
                                   .hint = "Correct the user or password in --database, PGPASSWORD or the password "
                                           "file."},
    [CONNECT_EXTERNAL_PASSWORD_REJECTED] = {.kind = ERROR_ACTION_REQUIRED,
                                            .hint = "Correct the user or password. On Amazon RDS, give --database-auth "
                                                    "rds-iam, and allow rds-db:connect for this user in the IAM "
                                                    "policy."},
    [CONNECT_IDENTITY_REJECTED] = {.kind = ERROR_ACTION_REQUIRED,
                                   .hint = "Connect as a user that the method in pg_hba.conf accepts. For the method "
                                           "cert, set " CLIENT_CERTIFICATE_HINT},
    [CONNECT_PASSWORD_MISSING] = {.kind = ERROR_ACTION_REQUIRED,
                                  .hint = "Set the password in --database, PGPASSWORD or the password file."},
    [CONNECT_HBA_REJECTED] = {.kind = ERROR_ACTION_REQUIRED,
                              .hint = "Allow this host, user and database in pg_hba.conf, then: SELECT "
                                      "pg_reload_conf(); If the entry requires a client certificate, "
                                      "set " CLIENT_CERTIFICATE_HINT},
    [CONNECT_REPLICATION_DENIED] = {.kind = ERROR_ACTION_REQUIRED}, /* The hint names the role. */
    [CONNECT_POOLER_REJECTED] = {.kind = ERROR_ACTION_REQUIRED,
                                 .hint = "Point --database at PostgreSQL itself: a pooler or proxy does not forward "
                                         "replication connections."},
    [CONNECT_TLS_SETUP_FAILED] = {.kind = ERROR_ACTION_REQUIRED,
                                  .hint = "Correct sslmode, sslrootcert, sslcert, sslkey, sslpassword or the host name "
                                          "in --database, or turn on ssl in PostgreSQL if it is off. The mode of a key "
                                          "file must be 0600, or 0640 when root owns it."},
    [CONNECT_ROLE_REJECTED] = {.kind = ERROR_ACTION_REQUIRED,
                               .hint = "Correct the user name in --database, or give the role LOGIN."},
    [CONNECT_DATABASE_MISSING] = {.kind = ERROR_ACTION_REQUIRED, .hint = "Correct the database name in --database."},
    [CONNECT_DATABASE_DENIED] = {.kind = ERROR_ACTION_REQUIRED, .hint = "Grant the role CONNECT on the database."},
    [CONNECT_WAL_SENDERS_DISABLED] = {.kind = ERROR_ACTION_REQUIRED,
                                      .hint = "As a superuser: ALTER SYSTEM SET wal_level = logical; ALTER SYSTEM SET "
                                              "max_wal_senders = 10; then restart PostgreSQL."},
    [CONNECT_WAL_SENDERS_EXHAUSTED] = {.kind = ERROR_TRANSIENT,
                                       .hint = "If this persists, raise max_wal_senders and restart PostgreSQL."},
    [CONNECT_HOT_STANDBY] = {.kind = ERROR_TRANSIENT,
                             .hint = "Name the primary in --database, or list every host there."},
    [CONNECT_UNAVAILABLE] = {.kind = ERROR_TRANSIENT,
                             .hint = "Check that PostgreSQL is running, and the host and port in --database."},
};

static const char *find_next_line(const char *line) {
    const char *line_end = line + strcspn(line, "\n");
    return *line_end ? line_end + 1 : line_end;
}

/* A server's error has the form "...<severity>:  28P01: <message>". Returns where its SQLSTATE starts in `line`, or
 * nullptr. */
static const char *find_sqlstate(const char *line) {
    const char *next_line = find_next_line(line);
    for (const char *label_end = strstr(line, LABEL_END); label_end && label_end < next_line;
         label_end = strstr(label_end + 1, LABEL_END)) {
        const char *code = label_end + strlen(LABEL_END);
        if (strspn(code, SQLSTATE_CHARACTERS) == SQLSTATE_LENGTH && string_starts_with(code + SQLSTATE_LENGTH, ": "))
            return code;
    }
    return nullptr;
}

/* An error's last line has the form "LOCATION:  auth_failed, auth.c:335". Returns the function name, or a null slice if
 * `line` has another form. */
static struct slice parse_location(const char *line) {
    const char *label_end = strstr(line, LABEL_END);
    if (!label_end || label_end >= find_next_line(line)) return (struct slice){};
    const char *function = label_end + strlen(LABEL_END);
    const char *function_end = function + strspn(function, IDENTIFIER_CHARACTERS);
    if (!string_starts_with(function_end, ", ")) return (struct slice){};
    const char *file = function_end + strlen(", ");
    if (!string_starts_with(file + strspn(file, IDENTIFIER_CHARACTERS "-"), ".c:")) return (struct slice){};
    return slice_from_range(function, function_end);
}

/* Returns the function name of the error whose first line is `line`, or a null slice. */
static struct slice find_function_name(const char *line) {
    for (line = find_next_line(line); *line && !find_sqlstate(line); line = find_next_line(line)) {
        struct slice function = parse_location(line);
        if (function.ptr) return function;
    }
    return (struct slice){};
}

static bool is_function(struct slice function, const char *name) {
    return slice_equals(function, slice_from_string(name));
}

static bool line_contains(const char *line, const char *text) {
    const char *match = strstr(line, text);
    return match && match < find_next_line(line);
}

/* PgBouncer reports everything, including transient errors, as 08P01 without a location. It has no translations, so
 * these two messages are stable. */
static enum connect_failure_reason classify_pooler_error(const char *line) {
    if (line_contains(line, "authentication failed")) return CONNECT_PASSWORD_REJECTED;
    if (line_contains(line, "unsupported startup parameter")) return CONNECT_POOLER_REJECTED;
    return CONNECT_UNAVAILABLE;
}

/* Classifies SQLSTATE 28000, invalid_authorization_specification. */
static enum connect_failure_reason classify_authorization_error(const struct connect_failure *failure,
                                                                struct slice function) {
    if (is_function(function, "InitializeSessionUserId")) return CONNECT_ROLE_REJECTED;
    if (is_function(function, "ClientAuthentication")) return CONNECT_HBA_REJECTED;
    return failure->is_password_requested ? CONNECT_EXTERNAL_PASSWORD_REJECTED : CONNECT_IDENTITY_REJECTED;
}

/* `error_line` starts at the SQLSTATE. */
static enum connect_failure_reason classify_server_error(const struct connect_failure *failure,
                                                         const char *error_line) {
    struct slice function = find_function_name(error_line);
    if (string_starts_with(error_line, "28P01")) return CONNECT_PASSWORD_REJECTED;
    if (string_starts_with(error_line, "28000")) return classify_authorization_error(failure, function);
    if (string_starts_with(error_line, "3D000")) return CONNECT_DATABASE_MISSING;
    if (string_starts_with(error_line, "42501")) { /* insufficient_privilege */
        if (is_function(function, "CheckMyDatabase") || !failure->is_replication) return CONNECT_DATABASE_DENIED;
        return CONNECT_REPLICATION_DENIED;
    }
    /* too_many_connections. Only InitProcess allocates from the pool of WAL senders. */
    if (string_starts_with(error_line, "53300") && failure->is_replication && is_function(function, "InitProcess"))
        return CONNECT_WAL_SENDERS_EXHAUSTED;
    /* config_file_error: the entry requires a client certificate, and the server has no ssl_ca_file. */
    if (string_starts_with(error_line, "F0000") && is_function(function, "ClientAuthentication"))
        return CONNECT_HBA_REJECTED;
    if (string_starts_with(error_line, "08P01") && !function.ptr) return classify_pooler_error(error_line);
    return CONNECT_UNAVAILABLE;
}

/* libpq quotes OpenSSL's reason string, which is never translated, and exposes no code. */
static bool has_openssl_reason(const char *message, int reason_code) {
    OPENSSL_init_ssl(OPENSSL_INIT_LOAD_SSL_STRINGS, nullptr);
    const char *reason = ERR_reason_error_string(ERR_PACK(ERR_LIB_SSL, 0, reason_code));
    return reason && strstr(message, reason);
}

/* With TLS 1.3 the server's alert arrives after the handshake has ended on the client. */
static bool has_client_certificate_alert(const char *message) {
    static const int ALERT_REASONS[] = {
        SSL_R_TLSV1_ALERT_UNKNOWN_CA,
        SSL_R_SSLV3_ALERT_BAD_CERTIFICATE,
        SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED,
        SSL_R_SSLV3_ALERT_CERTIFICATE_REVOKED,
        SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN,
        SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE,
        SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED,
    };
    for (size_t i = 0; i < COUNT_OF(ALERT_REASONS); i++)
        if (has_openssl_reason(message, ALERT_REASONS[i])) return true;
    return false;
}

static enum connect_failure_reason classify_client_error(const struct connect_failure *failure) {
    if (has_client_certificate_alert(failure->verbose_message)) return CONNECT_CLIENT_CERTIFICATE_REJECTED;
    if (failure->is_password_missing) return CONNECT_PASSWORD_MISSING;
    if (failure->is_tls_setup_rejected) return CONNECT_TLS_SETUP_FAILED;
    if (has_openssl_reason(failure->verbose_message, SSL_R_CERTIFICATE_VERIFY_FAILED)) return CONNECT_TLS_SETUP_FAILED;
    return failure->is_hot_standby ? CONNECT_HOT_STANDBY : CONNECT_UNAVAILABLE;
}

enum connect_failure_reason connect_failure_classify(const struct connect_failure *failure) {
    enum connect_failure_reason reason = classify_client_error(failure);
    for (const char *line = failure->verbose_message; *line; line = find_next_line(line)) {
        const char *sqlstate = find_sqlstate(line);
        if (!sqlstate) continue;
        enum connect_failure_reason server_reason = classify_server_error(failure, sqlstate);
        if (server_reason < reason) reason = server_reason;
    }
    return reason;
}

/* Appends `text` with each run of white space replaced by one space. */
static void append_collapsed(struct buffer *message, struct slice text) {
    for (size_t i = 0; i < text.len; i++) {
        if (!isspace((unsigned char)text.ptr[i]))
            buffer_append_char(message, text.ptr[i]);
        else if (message->len > 0 && message->data[message->len - 1] != ' ')
            buffer_append_char(message, ' ');
    }
}

static void append_terse_message(struct buffer *message, const char *verbose_message) {
    for (const char *line = verbose_message; *line; line = find_next_line(line)) {
        if (parse_location(line).ptr) continue;
        const char *remaining = line;
        const char *sqlstate = find_sqlstate(line);
        if (sqlstate) {
            append_collapsed(message, slice_from_range(line, sqlstate));
            remaining = sqlstate + SQLSTATE_LENGTH + strlen(": ");
        }
        append_collapsed(message, slice_from_range(remaining, find_next_line(line)));
    }
}

bool connect_failure_set_error(const struct connect_failure *failure, enum connect_failure_reason reason,
                               struct error *error) {
    const struct reason_description *description = &REASON_DESCRIPTIONS[reason];
    struct buffer text = {};
    append_terse_message(&text, failure->verbose_message);
    struct slice cause = slice_trim(buffer_get_slice(&text));
    error_set(error, description->kind, "cannot connect to PostgreSQL: %.*s", (int)cause.len, cause.ptr);

    buffer_reset(&text);
    if (reason == CONNECT_REPLICATION_DENIED)
        sql_append(&text,
                   SQL("As a superuser: ALTER ROLE $1 REPLICATION; (on Amazon RDS: GRANT rds_replication TO $1;)",
                       sql_identifier(failure->user)));
    else
        buffer_append_string(&text, description->hint);
    error_set_hint(error, "%s", buffer_get_string(&text));
    buffer_free(&text);
    return false;
}
