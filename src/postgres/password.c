#include "password.h"

#include "conninfo.h"
#include "walrelay/base/file.h"
#include "walrelay/net/aws_token.h"

/* Returns the value that libpq will use for `keyword`: from `database`, or else from its variables and defaults. */
static const char *get_effective_option(struct arena *arena, const char *database, const char *keyword) {
    PQconninfoOption *explicit_options = database ? PQconninfoParse(database, nullptr) : nullptr;
    const char *value = conninfo_copy_value(arena, explicit_options, keyword);
    PQconninfoFree(explicit_options);
    if (value) return value;
    PQconninfoOption *default_options = PQconndefaults();
    value = conninfo_copy_value(arena, default_options, keyword);
    PQconninfoFree(default_options);
    return value;
}

static bool create_rds_token(struct arena *arena, const struct connection_config *config,
                             const struct cancel_token *cancel_token, const char **token, struct error *error) {
    if (config->password_file) {
        error_set(error, ERROR_USAGE, "--database-password-file cannot be combined with --database-auth rds-iam");
        return error_set_hint(error, "Remove one of the two flags.");
    }
    const char *host = get_effective_option(arena, config->database, "host");
    const char *port = get_effective_option(arena, config->database, "port");
    const char *user = get_effective_option(arena, config->database, "user");
    if (!host || !port || !user || strpbrk(host, ",/")) {
        error_set(error, ERROR_USAGE, "--database-auth rds-iam needs one host name and a user");
        return error_set_hint(error,
                              "Name the user, and the instance's or the cluster's writer endpoint, in --database.");
    }
    const char *region = aws_resolve_region(arena, config->aws_region, host, config->environment, error);
    if (!region) return false;

    struct aws_credentials credentials;
    if (!aws_credentials_get(config->aws_credentials_cache, region, config->environment, cancel_token, &credentials,
                             error)) {
        /* Credentials can appear while the relay runs, so this is never a usage error. */
        if (error_requires_action(error)) error->kind = ERROR_ACTION_REQUIRED;
        return error_add_context(error, "no token for PostgreSQL");
    }
    struct aws_signer signer = {.credentials = &credentials, .region = region, .now = time(nullptr)};
    *token = aws_create_rds_token(arena, signer, host, port, user);
    return true;
}

bool password_load(struct arena *arena, const struct connection_config *config, const struct cancel_token *cancel_token,
                   const char **password, struct error *error) {
    *password = nullptr;
    if (config->auth == DATABASE_AUTH_RDS_IAM) return create_rds_token(arena, config, cancel_token, password, error);
    if (!config->password_file) return true;
    *password = file_read_secret(arena, config->password_file, error);
    if (*password) return true;
    /* The file may be corrected, or may be in the middle of a rotation, so this is not a usage error. */
    error->kind = ERROR_ACTION_REQUIRED;
    return error_add_context(error, "--database-password-file");
}
