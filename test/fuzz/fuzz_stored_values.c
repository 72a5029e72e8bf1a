/* Fuzzes the parsers of values that are read back from Kafka and PostgreSQL: the checkpoint's JSON, and LSNs as text.
 */
#include <ctype.h>
#include <stdio.h>

#include "fuzz.h"
#include "walrelay/checkpoint/checkpoint_selection.h"

#define DEFAULT_SCOPE "walrelay"

static bool is_same_checkpoint(const struct checkpoint *left, const struct checkpoint *right) {
    if (left->timeline != right->timeline || left->generation != right->generation) return false;
    if (!commit_identity_equals(left->last_commit, right->last_commit)) return false;
    return position_equals(left->position, right->position) && slice_equals(left->source_state, right->source_state);
}

/* Returns whether encoding `checkpoint` and decoding the result gives `expected`. */
static bool decodes_to(const struct checkpoint *checkpoint, const char *encoding_scope, const char *decoding_scope,
                       const struct checkpoint *expected) {
    constexpr uint64_t SEQUENCE = 7;
    struct buffer json = {};
    struct decoded_checkpoint decoded = {};
    struct error error;
    assert(checkpoint_json_encode(checkpoint, SEQUENCE, encoding_scope, &json, &error));
    assert(checkpoint_json_decode(buffer_get_slice(&json), decoding_scope, &decoded, &error));
    assert(decoded.sequence == (checkpoint->generation ? SEQUENCE : 0));
    bool is_expected = is_same_checkpoint(&decoded.checkpoint, expected);
    buffer_free(&decoded.state_buffer);
    buffer_free(&json);
    return is_expected;
}

/* `json` is either rejected, with the checkpoint unmodified, or gives a checkpoint that can be stored again. */
static void check_decoding(struct slice json) {
    struct decoded_checkpoint decoded = {};
    const struct checkpoint *checkpoint = &decoded.checkpoint;
    struct error error;
    if (!checkpoint_json_decode(json, DEFAULT_SCOPE, &decoded, &error)) {
        assert_error_has_hint(&error, ERROR_ACTION_REQUIRED);
        assert(is_same_checkpoint(checkpoint, &(struct checkpoint){}));
        return;
    }
    assert(checkpoint->timeline > 0 && checkpoint_exists(checkpoint));
    assert(decodes_to(checkpoint, DEFAULT_SCOPE, DEFAULT_SCOPE, checkpoint));
    buffer_free(&decoded.state_buffer);
}

/* Whatever the source state is, a value that is stored can be loaded, with the same position. */
static void check_source_state(struct slice source_state) {
    struct checkpoint checkpoint = {
        .timeline = 1,
        .generation = 1,
        .position = {.commit_lsn = 1},
        .source_state = source_state,
    };
    struct buffer json = {};
    struct decoded_checkpoint decoded = {};
    struct error error;
    if (checkpoint_json_encode(&checkpoint, 0, DEFAULT_SCOPE, &json, &error)) {
        assert(checkpoint_json_decode(buffer_get_slice(&json), DEFAULT_SCOPE, &decoded, &error));
        assert(position_equals(decoded.checkpoint.position, checkpoint.position));
    }
    buffer_free(&decoded.state_buffer);
    buffer_free(&json);
}

/* Each byte of `input` is one value of the topic: a tombstone, a corrupt value, or a generation and a sequence. */
static void check_selection(struct slice input) {
    struct buffer values[8] = {};
    size_t value_count = min_u64(input.len, COUNT_OF(values));
    struct error error;
    for (size_t i = 0; i < value_count; i++) {
        uint8_t byte = (uint8_t)input.ptr[i];
        struct checkpoint checkpoint = {
            .timeline = 1,
            .generation = byte >> 6,
            .position = {.commit_lsn = i + 1},
            .source_state = slice_from_string("{}"),
        };
        if (byte % 8 == 1) buffer_append_char(&values[i], '?');
        if (byte % 8 > 1) assert(checkpoint_json_encode(&checkpoint, byte % 8, DEFAULT_SCOPE, &values[i], &error));
    }
    struct decoded_checkpoint selected = {};
    bool is_valid = checkpoint_selection_select(values, value_count, DEFAULT_SCOPE, &selected, &error);
    assert(is_valid == (value_count == 0 || values[value_count - 1].len != 1));
    /* No tombstone or corrupt value follows the selected one, whose LSN is its index + 1. */
    if (checkpoint_exists(&selected.checkpoint))
        for (size_t i = selected.checkpoint.position.commit_lsn; i < value_count; i++) assert(values[i].len > 1);
    buffer_free(&selected.state_buffer);
    for (size_t i = 0; i < value_count; i++) buffer_free(&values[i]);
}

static bool is_ascii(const char *text) {
    while (*text && (unsigned char)*text < 0x80) text++;
    return *text == '\0';
}

/* A decoded position is never beyond the encoded one, since that would skip events. */
static void check_encoding(struct cursor input) {
    struct checkpoint checkpoint = {.timeline = (uint32_t)max_u64(1, cursor_read_u32(&input))};
    checkpoint.position.commit_lsn = max_u64(1, cursor_read_u64(&input));
    checkpoint.position.ordinal = cursor_read_u64(&input) & INT64_MAX;
    checkpoint.generation = cursor_read_u64(&input) >> 11;
    uint64_t commit_lsn = cursor_read_u64(&input);
    if (checkpoint.generation != 0 && commit_lsn != 0) {
        checkpoint.last_commit.lsn = commit_lsn;
        checkpoint.last_commit.time_us = (int64_t)cursor_read_u64(&input);
        checkpoint.last_commit.xid = cursor_read_u32(&input);
        checkpoint.last_commit.content_hash = cursor_read_u32(&input);
    }
    struct checkpoint without_ordinal = checkpoint;
    without_ordinal.position.ordinal = 0;
    struct slice remaining = cursor_read_bytes(&input, input.remaining_bytes);
    char *scope = memory_copy_substring(remaining.ptr, remaining.len);

    assert(decodes_to(&checkpoint, scope, scope, &checkpoint) ||
           (!is_ascii(scope) && decodes_to(&checkpoint, scope, scope, &without_ordinal)));
    assert(decodes_to(&checkpoint, scope, DEFAULT_SCOPE,
                      strcmp(scope, DEFAULT_SCOPE) == 0 ? &checkpoint : &without_ordinal));
    free(scope);
}

/* An LSN has at most eight digits on each side of a slash. Other text may follow, as in a timeline history file. */
static void check_lsn(struct slice input) {
    char *text = memory_copy_substring(input.ptr, input.len);
    char high[9];
    char low[9];
    int length = 0;
    bool is_well_formed = sscanf(text, "%8[0-9A-Fa-f]/%8[0-9A-Fa-f]%n", high, low, &length) == 2 &&
                          !isxdigit((unsigned char)text[length]);
    uint64_t lsn = lsn_parse(text);
    assert(lsn == (is_well_formed ? strtoull(high, nullptr, 16) << 32 | strtoull(low, nullptr, 16) : 0));
    char formatted[sizeof "FFFFFFFF/FFFFFFFF"];
    snprintf(formatted, sizeof formatted, LSN_FORMAT, LSN_FORMAT_ARGS(lsn));
    assert(lsn_parse(formatted) == lsn);
    free(text);
}

/* Puts `input` into one field of a valid checkpoint. The JSON parser is not instrumented, so the fuzzer would be
 * unlikely to find the field names by itself. */
static void check_field(struct slice input) {
    const char *quoted_scope = "\"" DEFAULT_SCOPE "\"";
    const char *fields[] = {"1", "1", "\"0/1\"", "0", quoted_scope, "2", "1", "0", "\"0/1\"", "1", "1", "0", "{}"};
    char *text = memory_copy_substring(input.ptr + 1, input.len - 1);
    fields[(uint8_t)input.ptr[0] % COUNT_OF(fields)] = text;
    struct buffer json = {};
    buffer_printf(&json, "{\"format\":%s,\"timeline\":%s,\"lsn\":%s,\"ordinal\":%s,\"publication\":%s", fields[0],
                  fields[1], fields[2], fields[3], fields[4]);
    buffer_printf(&json, ",\"version\":%s,\"generation\":%s,\"sequence\":%s", fields[5], fields[6], fields[7]);
    buffer_printf(&json, ",\"last_commit\":{\"lsn\":%s,\"xid\":%s,\"time_us\":%s,\"hash\":%s},\"source_state\":%s}",
                  fields[8], fields[9], fields[10], fields[11], fields[12]);
    check_decoding(buffer_get_slice(&json));
    buffer_free(&json);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct slice input = {.ptr = (const char *)data, .len = size};
    check_decoding(input);
    check_encoding(cursor_from_slice(input));
    check_source_state(input);
    check_selection(input);
    check_lsn(input);
    if (size > 0) check_field(input);
    return 0;
}
