#include "../../../src/postgres/connect_failure.h"

#include "support/suite.h"

#define ADDRESS_PREFIX "connection to server at \"127.0.0.1\", port 5432 failed: "
/* The text is meaningless, since it must not affect the classification. */
#define SERVER_ERROR(sqlstate, function)                                                                               \
    ADDRESS_PREFIX "FATAL:  " sqlstate ": übersetzter Text\nORT:  " function ", source.c:123\n"

static const struct classification_case {
    const char *name;
    struct connect_failure failure;
    enum connect_failure_reason expected;
} CLASSIFICATION_CASES[] = {
    {.name = "wrong password",
     .failure = {.verbose_message = SERVER_ERROR("28P01", "auth_failed"), .is_password_requested = true},
     .expected = CONNECT_PASSWORD_REJECTED},
    {.name = "PAM rejects the password",
     .failure = {.verbose_message = SERVER_ERROR("28000", "auth_failed"), .is_password_requested = true},
     .expected = CONNECT_EXTERNAL_PASSWORD_REJECTED},
    {.name = "peer or certificate authentication fails",
     .failure = {.verbose_message = SERVER_ERROR("28000", "auth_failed")},
     .expected = CONNECT_IDENTITY_REJECTED},
    {.name = "no pg_hba.conf entry",
     .failure = {.verbose_message = SERVER_ERROR("28000", "ClientAuthentication")},
     .expected = CONNECT_HBA_REJECTED},
    {.name = "missing role or no LOGIN",
     .failure = {.verbose_message = SERVER_ERROR("28000", "InitializeSessionUserId")},
     .expected = CONNECT_ROLE_REJECTED},
    {.name = "missing database",
     .failure = {.verbose_message = SERVER_ERROR("3D000", "InitPostgres")},
     .expected = CONNECT_DATABASE_MISSING},
    {.name = "no CONNECT privilege",
     .failure = {.verbose_message = SERVER_ERROR("42501", "CheckMyDatabase"), .is_replication = true},
     .expected = CONNECT_DATABASE_DENIED},
    {.name = "no REPLICATION attribute",
     .failure = {.verbose_message = SERVER_ERROR("42501", "InitPostgres"), .is_replication = true},
     .expected = CONNECT_REPLICATION_DENIED},
    {.name = "no free WAL sender",
     .failure = {.verbose_message = SERVER_ERROR("53300", "InitProcess"), .is_replication = true},
     .expected = CONNECT_WAL_SENDERS_EXHAUSTED},
    {.name = "too many ordinary connections",
     .failure = {.verbose_message = SERVER_ERROR("53300", "InitProcess")},
     .expected = CONNECT_UNAVAILABLE},
    {.name = "the server is starting",
     .failure = {.verbose_message = SERVER_ERROR("57P03", "ProcessStartupPacket")},
     .expected = CONNECT_UNAVAILABLE},
    {.name = "a rejection takes precedence over another host's outage",
     .failure = {.verbose_message =
                     SERVER_ERROR("57P03", "ProcessStartupPacket") SERVER_ERROR("3D000", "InitPostgres")},
     .expected = CONNECT_DATABASE_MISSING},
    {.name = "a pooler rejects the replication parameter",
     .failure = {.verbose_message = ADDRESS_PREFIX "FATAL:  08P01: unsupported startup parameter: replication\n"},
     .expected = CONNECT_POOLER_REJECTED},
    {.name = "a pooler has no free connection",
     .failure = {.verbose_message = ADDRESS_PREFIX "FATAL:  08P01: no more connections allowed (max_client_conn)\n"},
     .expected = CONNECT_UNAVAILABLE},
    {.name = "no password is available",
     .failure = {.verbose_message = ADDRESS_PREFIX "x\n", .is_password_missing = true, .is_password_requested = true},
     .expected = CONNECT_PASSWORD_MISSING},
    {.name = "libpq rejects the TLS set-up",
     .failure = {.verbose_message = ADDRESS_PREFIX "x\n", .is_tls_setup_rejected = true},
     .expected = CONNECT_TLS_SETUP_FAILED},
    {.name = "the server rejects the client certificate",
     .failure = {.verbose_message = ADDRESS_PREFIX "SSL-Fehler: tlsv1 alert unknown ca\n"},
     .expected = CONNECT_CLIENT_CERTIFICATE_REJECTED},
    {.name = "a hot standby",
     .failure = {.verbose_message = ADDRESS_PREFIX "x\n", .is_hot_standby = true},
     .expected = CONNECT_HOT_STANDBY},
    {.name = "a host name that resembles an error",
     .failure = {.verbose_message = "could not translate host name \"certificate does not exist\" to address\n"},
     .expected = CONNECT_UNAVAILABLE},
};

static void check_classification(void **state) {
    const struct classification_case *test_case = *state;
    assert_int_equal(connect_failure_classify(&test_case->failure), test_case->expected);
}

static void test_error_has_one_line_without_verbose_parts([[maybe_unused]] void **state) {
    struct connect_failure failure = {
        .verbose_message = "first host failed: refused\n\tIs the server running?\n"
                           "second host failed: FATAL:  42501: permission denied\n"
                           "DETAIL:  Only some roles, not all.\n"
                           "LOCATION:  InitPostgres, postinit.c:960\n",
        .user = "My \"Role\"",
        .is_replication = true,
    };
    struct error error;
    connect_failure_set_error(&failure, connect_failure_classify(&failure), &error);
    assert_error(&error, ERROR_ACTION_REQUIRED,
                 "cannot connect to PostgreSQL: first host failed: refused Is the server running? second host failed: "
                 "FATAL: permission denied DETAIL: Only some roles, not all.",
                 "As a superuser: ALTER ROLE \"My \"\"Role\"\"\" REPLICATION; (on Amazon RDS: GRANT rds_replication TO "
                 "\"My \"\"Role\"\"\";)");
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, CLASSIFICATION_CASES, check_classification);
    SUITE_ADD(&suite, test_error_has_one_line_without_verbose_parts);
    return suite_run(&suite, "postgres/connect_failure");
}
