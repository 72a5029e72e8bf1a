/* The configuration of the schema registry client. The loader owns the strings. Any thread. */
#pragma once

#include "walrelay/base/error.h"
#include "walrelay/record/converter/schema_provider.h"

struct registry_config {
    const char *url;                  /* nullptr when no registry is used */
    enum schema_format schema_format; /* the format that the value converter requires */
    const char *credentials;          /* USER:PASSWORD, from a Debezium file */
    const char *login_file;           /* contains USER:PASSWORD */
    const char *token_file;           /* contains a bearer token */
    const char *ca_file;
    const char *certificate_file;
    const char *key_file;
    uint64_t refresh_interval_ms; /* how long the latest version of a subject is used before it is fetched again */
};

/* Fails with ERROR_USAGE for a malformed URL or for conflicting credentials. Reads no file. */
[[nodiscard]] bool registry_config_validate(const struct registry_config *config, struct error *error);
