/* Which columns of an outbox row record that its event was published or has failed. Immutable; any thread. */
#pragma once

#include "walrelay/base/strings.h"

struct mark_config {
    bool is_enabled; /* --mark-published */
    /* Each item is COLUMN[=VALUE]. An empty list means those of the default columns that the table has. */
    struct string_list published_columns;
    struct string_list failed_columns;
};
