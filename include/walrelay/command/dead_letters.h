/* The logic of the `dead-letters` commands. They only read and modify the dead-letter table; the leader does the
 * sending. Blocks. */
#pragma once

#include "walrelay/base/buffer.h"
#include "walrelay/config/pipeline_config.h"

enum dead_letters_action {
    DEAD_LETTERS_LIST,
    DEAD_LETTERS_SHOW,
    DEAD_LETTERS_RETRY,
    DEAD_LETTERS_DISCARD,
    DEAD_LETTERS_PARK,
};

/* Connects and performs `action` on the event `event_id`, which is nullptr for DEAD_LETTERS_LIST and to retry all dead
 * letters. LIST and SHOW append their text to `output`; the other actions log their outcome. */
[[nodiscard]] bool dead_letters_run_action(const struct pipeline_config *config, enum dead_letters_action action,
                                           const char *event_id, struct buffer *output, struct error *error);
