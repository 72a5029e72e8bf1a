/* The configuration of the metrics and of the HTTP endpoint that serves them. The loader owns the strings. */
#pragma once

#include "walrelay/base/strings.h"

struct metrics_config {
    const char *http_address;           /* ADDRESS:PORT; nullptr disables the endpoint and the collector */
    struct string_list consumer_groups; /* the groups whose lag is reported */
};
