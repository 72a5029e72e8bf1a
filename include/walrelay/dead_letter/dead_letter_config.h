/* Where undeliverable events are stored. Immutable once loaded; any thread. */
#pragma once

#define DEFAULT_DEAD_LETTER_TABLE "public.walrelay_dead_letters"

struct dead_letter_config {
    const char *table; /* --dead-letter-table, as typed; may be nullptr */
    bool is_tolerant;  /* errors.tolerance=all: an undeliverable event is dead-lettered, and its key is not blocked */
};

/* Returns the table to which undeliverable events are written automatically. Returns nullptr if the relay blocks on
 * such an event until an operator requests that. */
static inline const char *dead_letter_config_get_automatic_table(const struct dead_letter_config *config) {
    if (config->table) return config->table;
    return config->is_tolerant ? DEFAULT_DEAD_LETTER_TABLE : nullptr;
}
