#include "walrelay/model/position.h"

#include <stdlib.h>
#include <string.h>

struct stored_position position_to_stored(struct position position) {
    if (position.row_sequence > 0) return (struct stored_position){.ordinal = position.row_sequence};
    return (struct stored_position){.commit_lsn = position.commit_lsn, .ordinal = position.ordinal};
}

struct position position_from_stored(struct stored_position stored) {
    if (stored.commit_lsn == 0) return (struct position){.row_sequence = stored.ordinal};
    return (struct position){.commit_lsn = stored.commit_lsn, .ordinal = stored.ordinal};
}

/* Returns the number of hexadecimal digits at the start of `text`, or 0 if there are too many for 32 bits. */
static size_t count_u32_hex_digits(const char *text) {
    constexpr size_t MAX_DIGITS = 8;
    size_t digit_count = strspn(text, "0123456789ABCDEFabcdef");
    return digit_count <= MAX_DIGITS ? digit_count : 0;
}

uint64_t lsn_parse(const char *text) {
    size_t high_length = count_u32_hex_digits(text);
    if (high_length == 0 || text[high_length] != '/') return 0;
    const char *low_text = text + high_length + 1;
    if (count_u32_hex_digits(low_text) == 0) return 0;
    return strtoull(text, nullptr, 16) << 32 | strtoull(low_text, nullptr, 16);
}
