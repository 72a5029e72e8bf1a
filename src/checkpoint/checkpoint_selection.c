#include "walrelay/checkpoint/checkpoint_selection.h"

/* Of two values with the same generation and sequence, the later one is selected. */
static bool should_replace(const struct decoded_checkpoint *selected, const struct decoded_checkpoint *candidate) {
    uint64_t generation = candidate->checkpoint.generation;
    if (generation == 0) return true;
    if (generation != selected->checkpoint.generation) return generation > selected->checkpoint.generation;
    bool is_removed = !checkpoint_exists(&selected->checkpoint);
    return !is_removed && candidate->sequence >= selected->sequence;
}

static void replace_selection(struct decoded_checkpoint *selected, struct decoded_checkpoint replacement) {
    buffer_free(&selected->state_buffer);
    *selected = replacement;
}

/* Returns false when `value` cannot be decoded. */
static bool apply_value(struct slice value, const char *ordinal_scope, struct decoded_checkpoint *selected,
                        struct error *error) {
    struct decoded_checkpoint candidate = {};
    if (value.len == 0) {
        candidate.checkpoint.generation = selected->checkpoint.generation;
        replace_selection(selected, candidate);
        return true;
    }
    bool is_valid = checkpoint_json_decode(value, ordinal_scope, &candidate, error);
    if (!is_valid || should_replace(selected, &candidate))
        replace_selection(selected, candidate);
    else
        buffer_free(&candidate.state_buffer);
    return is_valid;
}

bool checkpoint_selection_select(const struct buffer *values, size_t value_count, const char *ordinal_scope,
                                 struct decoded_checkpoint *selected, struct error *error) {
    replace_selection(selected, (struct decoded_checkpoint){});
    bool is_valid = true;
    for (size_t i = 0; i < value_count; i++)
        is_valid = apply_value(buffer_get_slice(&values[i]), ordinal_scope, selected, error);
    return is_valid;
}
