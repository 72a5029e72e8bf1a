/* Fuzzes the decoder of the source state that a checkpoint holds. */
#include "fuzz.h"
#include "walrelay/checkpoint/source_state.h"

/* Decodes `json`, and on success appends the state's encoding to `encoded`. */
static bool transcode_state(struct slice json, struct buffer *encoded) {
    struct source_state state = {};
    struct unsent_ranges unsent = {};
    struct error error;
    if (!source_state_decode(json, &state, &unsent, &error)) {
        assert_error_has_hint(&error, ERROR_ACTION_REQUIRED);
        assert(!state.tables.tables && !state.snapshot.token && state.delivered.count == 0 && !unsent.tables);
        return false;
    }
    assert(state.delivered.count <= MAX_WATERMARKS);
    for (size_t i = 1; i < state.delivered.count; i++)
        assert(state.delivered.watermarks[i - 1].xid < state.delivered.watermarks[i].xid);
    source_state_encode(&state, &unsent, encoded);
    unsent_ranges_free(&unsent);
    source_state_free(&state);
    return true;
}

/* An accepted state can be stored and loaded again without a change. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct buffer first = {};
    struct buffer second = {};
    if (transcode_state((struct slice){.ptr = (const char *)data, .len = size}, &first)) {
        assert(transcode_state(buffer_get_slice(&first), &second));
        assert(slice_equals(buffer_get_slice(&first), buffer_get_slice(&second)));
    }
    buffer_free(&first);
    buffer_free(&second);
    return 0;
}
