#include "walrelay/command/check/findings.h"

#include <stdlib.h>

#include "walrelay/base/utf8.h"

/* Returns a copy of `text` that fits on one line and in a JSON string. Names come from files and databases of any
 * encoding, so when `text` is not valid UTF-8 its non-ASCII bytes are replaced with '?'. */
static const char *copy_sanitized(struct arena *arena, const char *text) {
    struct buffer line = {};
    buffer_append_printable(&line, slice_from_string(text));
    if (!utf8_is_valid(buffer_get_slice(&line))) {
        for (size_t i = 0; i < line.len; i++)
            if (line.data[i] & 0x80) line.data[i] = '?';
    }
    return arena_move_buffer(arena, &line);
}

void findings_add(struct findings *findings, const char *check_id, enum severity severity, const char *message,
                  const char *hint) {
    findings->items = memory_reallocate(findings->items, (findings->count + 1) * sizeof *findings->items);
    findings->items[findings->count++] = (struct finding){
        .check_id = check_id,
        .severity = severity,
        .message = copy_sanitized(&findings->arena, message),
        .hint = copy_sanitized(&findings->arena, hint),
    };
    findings->counts_by_severity[severity]++;
}

void findings_free(struct findings *findings) {
    arena_free(&findings->arena);
    free(findings->items);
    *findings = (struct findings){};
}
