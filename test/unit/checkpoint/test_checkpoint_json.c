#include "walrelay/checkpoint/checkpoint_json.h"

#include "support/suite.h"

#define JSON(format, timeline, lsn, ordinal, publication)                                                              \
    "{\"format\":" #format ",\"timeline\":" #timeline ",\"lsn\":" #lsn ",\"ordinal\":" #ordinal                        \
    ",\"publication\":" #publication "}"

#define VERSION_1_MEMBERS "\"format\":1,\"timeline\":1,\"lsn\":\"0/10\",\"ordinal\":0,\"publication\":\"p\""
#define VERSION_2_JSON(version, generation, sequence, members)                                                         \
    "{" VERSION_1_MEMBERS ",\"version\":" #version ",\"generation\":" #generation ",\"sequence\":" #sequence members "}"
#define COMMIT(lsn, xid, time_us, hash)                                                                                \
    ",\"last_commit\":{\"lsn\":" #lsn ",\"xid\":" #xid ",\"time_us\":" #time_us ",\"hash\":" #hash "}"

struct valid_case {
    const char *name;
    const char *json;
    const char *ordinal_scope;
    uint32_t timeline;
    struct position position;
    bool has_different_publication_config;
    uint64_t generation;
    uint64_t sequence;
    struct commit_identity last_commit;
    const char *source_state;
};

/* These values exist in users' clusters: a later release may add cases, but must not change one. */
static const struct valid_case round_trip_cases[] = {
    {.name = "after a commit",
     .json = JSON(1, 1, "0/16B3748", 0, "walrelay"),
     .ordinal_scope = "walrelay",
     .timeline = 1,
     .position = {.commit_lsn = 0x16B3748}},
    {.name = "inside a transaction",
     .json = JSON(1, 3, "A/0", 7, "walrelay"),
     .ordinal_scope = "walrelay",
     .timeline = 3,
     .position = {.commit_lsn = 0xA00000000, .ordinal = 7}},
    {.name = "the maximum values",
     .json = JSON(1, 4294967295, "FFFFFFFF/FFFFFFFF", 9223372036854775807, "p"),
     .ordinal_scope = "p",
     .timeline = UINT32_MAX,
     .position = {.commit_lsn = UINT64_MAX, .ordinal = INT64_MAX}},
    {.name = "a scope with a quote",
     .json = JSON(1, 1, "0/1", 2, "a\"b"),
     .ordinal_scope = "a\"b",
     .timeline = 1,
     .position = {.commit_lsn = 1, .ordinal = 2}},
    {.name = "version 2 without optional members",
     .json = VERSION_2_JSON(2, 1, 0, ""),
     .ordinal_scope = "p",
     .timeline = 1,
     .position = {.commit_lsn = 16},
     .generation = 1},
    {.name = "version 2 with the maximum values",
     .json = VERSION_2_JSON(
         2, 9007199254740991, 9223372036854775807,
         COMMIT("FFFFFFFF/FFFFFFFF", 4294967295, -5, 4294967294) ",\"source_state\":{\"b\":[1],\"a\":\"\\\"\"}"),
     .ordinal_scope = "p",
     .timeline = 1,
     .position = {.commit_lsn = 16},
     .generation = 9'007'199'254'740'991,
     .sequence = INT64_MAX,
     .last_commit = {.lsn = UINT64_MAX, .xid = UINT32_MAX, .time_us = -5, .content_hash = UINT32_MAX - 1},
     .source_state = "{\"b\":[1],\"a\":\"\\\"\"}"},
};

static const struct valid_case decode_cases[] = {
    {.name = "another scope resets the ordinal",
     .json = JSON(1, 1, "0/10", 7, "other"),
     .ordinal_scope = "walrelay",
     .timeline = 1,
     .position = {.commit_lsn = 16},
     .has_different_publication_config = true},
    {.name = "a later version of format 1",
     .json = VERSION_2_JSON(3, 5, 6, ",\"later\":1"),
     .ordinal_scope = "p",
     .timeline = 1,
     .position = {.commit_lsn = 16},
     .generation = 5,
     .sequence = 6},
    {.name = "a field that a later release added is ignored",
     .json = "{\"later\":[],\"format\":1,\"timeline\":1,\"lsn\":\"0/10\",\"ordinal\":7,\"publication\":\"p\"}",
     .ordinal_scope = "p",
     .timeline = 1,
     .position = {.commit_lsn = 16, .ordinal = 7}},
};

static const struct corrupt_case {
    const char *name;
    const char *json;
} corrupt_cases[] = {
    {.name = "empty", .json = ""},
    {.name = "not JSON", .json = "0/16B3748"},
    {.name = "not an object", .json = "[1]"},
    {.name = "truncated", .json = "{\"format\":1,\"timeline\":1,\"lsn\":\"0/1"},
    {.name = "a missing field", .json = "{\"format\":1,\"timeline\":1,\"lsn\":\"0/10\",\"publication\":\"p\"}"},
    {.name = "trailing text", .json = JSON(1, 1, "0/10", 0, "p") "x"},
    {.name = "a later format", .json = JSON(2, 1, "0/10", 0, "p")},
    {.name = "timeline 0", .json = JSON(1, 0, "0/10", 0, "p")},
    {.name = "a timeline beyond 32 bits", .json = JSON(1, 4294967296, "0/10", 0, "p")},
    {.name = "an LSN that is a number", .json = JSON(1, 1, 16, 0, "p")},
    {.name = "an LSN without a slash", .json = JSON(1, 1, "10", 0, "p")},
    {.name = "LSN 0", .json = JSON(1, 1, "0/0", 0, "p")},
    {.name = "a negative ordinal", .json = JSON(1, 1, "0/10", -1, "p")},
    {.name = "a fractional ordinal", .json = JSON(1, 1, "0/10", 1.5, "p")},
    {.name = "version 2 without a generation", .json = "{" VERSION_1_MEMBERS ",\"version\":2}"},
    {.name = "an explicit version 1", .json = VERSION_2_JSON(1, 1, 0, "")},
    {.name = "generation 0", .json = VERSION_2_JSON(2, 0, 0, "")},
    {.name = "generation 2^53", .json = VERSION_2_JSON(2, 9007199254740992, 0, "")},
    {.name = "a negative sequence", .json = VERSION_2_JSON(2, 1, -1, "")},
    {.name = "a commit at LSN 0", .json = VERSION_2_JSON(2, 1, 0, COMMIT("0/0", 1, 1, 0))},
    {.name = "an xid beyond 32 bits", .json = VERSION_2_JSON(2, 1, 0, COMMIT("0/1", 4294967296, 1, 0))},
    {.name = "a negative hash", .json = VERSION_2_JSON(2, 1, 0, COMMIT("0/1", 1, 1, -1))},
    {.name = "a commit that is null", .json = VERSION_2_JSON(2, 1, 0, ",\"last_commit\":null")},
    {.name = "a source state that is an array", .json = VERSION_2_JSON(2, 1, 0, ",\"source_state\":[]")},
};

static void check_decode(void **state) {
    const struct valid_case *row = *state;
    struct decoded_checkpoint decoded = {};
    struct error error;
    assert_true(checkpoint_json_decode(slice_from_string(row->json), row->ordinal_scope, &decoded, &error));
    const struct checkpoint *checkpoint = &decoded.checkpoint;
    assert_int_equal(checkpoint->timeline, row->timeline);
    assert_int_equal(checkpoint->position.commit_lsn, row->position.commit_lsn);
    assert_int_equal(checkpoint->position.ordinal, row->position.ordinal);
    assert_int_equal(checkpoint->has_different_publication_config, row->has_different_publication_config);
    assert_int_equal(checkpoint->generation, row->generation);
    assert_int_equal(decoded.sequence, row->sequence);
    assert_true(commit_identity_equals(checkpoint->last_commit, row->last_commit));
    assert_nullable_string(checkpoint->source_state.ptr, row->source_state);
    buffer_free(&decoded.state_buffer);
}

static void check_round_trip(void **state) {
    const struct valid_case *row = *state;
    struct checkpoint checkpoint = {
        .timeline = row->timeline,
        .generation = row->generation,
        .position = row->position,
        .last_commit = row->last_commit,
        .source_state = slice_from_string(row->source_state),
    };
    struct buffer json = {};
    struct error error;
    assert_true(checkpoint_json_encode(&checkpoint, row->sequence, row->ordinal_scope, &json, &error));
    assert_nullable_string(buffer_get_string(&json), row->json);
    buffer_free(&json);
    check_decode(state);
}

static void check_corrupt(void **state) {
    const struct corrupt_case *row = *state;
    struct decoded_checkpoint decoded = {};
    struct error error = {};
    assert_false(checkpoint_json_decode(slice_from_string(row->json), "p", &decoded, &error));
    assert_int_equal(error.kind, ERROR_ACTION_REQUIRED);
    assert_false(checkpoint_exists(&decoded.checkpoint));
}

static void test_scope_that_is_not_utf8_resets_the_ordinal([[maybe_unused]] void **state) {
    struct checkpoint encoded = {.timeline = 1, .position = {.commit_lsn = 16, .ordinal = 7}};
    struct decoded_checkpoint decoded = {};
    struct buffer json = {};
    struct error error;
    assert_true(checkpoint_json_encode(&encoded, 0, "caf\xe9", &json, &error));
    assert_true(checkpoint_json_decode(buffer_get_slice(&json), "caf\xe9", &decoded, &error));
    assert_int_equal(decoded.checkpoint.position.commit_lsn, 16);
    assert_int_equal(decoded.checkpoint.position.ordinal, 0);
    buffer_free(&json);
}

static bool encode_with_state(const char *source_state, struct error *error) {
    struct checkpoint checkpoint = {
        .timeline = 1,
        .generation = 1,
        .position = {.commit_lsn = 16},
        .source_state = slice_from_string(source_state),
    };
    struct buffer json = {};
    bool is_encoded = checkpoint_json_encode(&checkpoint, 0, "p", &json, error);
    buffer_free(&json);
    return is_encoded;
}

static void test_source_state_that_is_not_an_object_is_not_encoded([[maybe_unused]] void **state) {
    const char *invalid_states[] = {"[]", "{", "{},\"lsn\":\"F/0\"", "{\"table\":\"caf\xe9\"}"};
    for (size_t i = 0; i < COUNT_OF(invalid_states); i++) {
        struct error error;
        assert_false(encode_with_state(invalid_states[i], &error));
        assert_string_equal(error.message, "the checkpoint's source state is not a JSON object");
    }
}

static void test_size_limit([[maybe_unused]] void **state) {
    int max_padding = (int)(MAX_CHECKPOINT_BYTES - strlen(VERSION_2_JSON(2, 1, 0, ",\"source_state\":{}")));
    struct buffer source_state = {};
    struct error error;
    buffer_printf(&source_state, "{%*s}", max_padding, "");
    assert_true(encode_with_state(buffer_get_string(&source_state), &error));
    buffer_append_char(&source_state, ' ');
    assert_false(encode_with_state(buffer_get_string(&source_state), &error));
    assert_string_equal(error.message, "the checkpoint has 900001 bytes, and the limit is 900000");
    buffer_free(&source_state);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, round_trip_cases, check_round_trip);
    SUITE_ADD_TABLE(&suite, decode_cases, check_decode);
    SUITE_ADD_TABLE(&suite, corrupt_cases, check_corrupt);
    SUITE_ADD(&suite, test_scope_that_is_not_utf8_resets_the_ordinal);
    SUITE_ADD(&suite, test_source_state_that_is_not_an_object_is_not_encoded);
    SUITE_ADD(&suite, test_size_limit);
    return suite_run(&suite, "checkpoint_json");
}
