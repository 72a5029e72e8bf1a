/* When delivered outbox rows are deleted or archived. Immutable; any thread. */
#pragma once

#include <stdint.h>

/* Minutes after midnight UTC. The window may span midnight, and is the whole day when both are equal. */
struct daily_window {
    unsigned start_minute;
    unsigned end_minute;
};

struct retention_config {
    uint64_t max_age_ms;        /* --retain; 0 keeps rows for ever */
    struct daily_window window; /* --retain-window */
    const char *archive_table;  /* as typed; nullptr deletes the rows */
};
