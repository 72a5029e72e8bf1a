#include "walrelay/record/codec/decimals.h"

#include <ctype.h>
#include <openssl/bn.h>
#include <stdlib.h>

#include "walrelay/base/encoding.h"

/* BigDecimal.toString uses an exponent when the fraction starts with more zeros than this. */
constexpr size_t MAX_PLAIN_LEADING_ZEROS = 5;

/* Returns the digits after the decimal point. */
static struct slice get_fraction(struct slice decimal) {
    const char *point = memchr(decimal.ptr, '.', decimal.len);
    const char *end = decimal.ptr + decimal.len;
    return slice_from_range(point ? point + 1 : end, end);
}

int decimal_get_min_scale(struct slice decimal) {
    struct slice fraction = get_fraction(decimal);
    while (fraction.len && fraction.ptr[fraction.len - 1] == '0') fraction.len--;
    return (int)fraction.len;
}

struct slice decimal_pad_to_scale(struct arena *arena, struct slice decimal, int scale) {
    int current_scale = (int)get_fraction(decimal).len;
    if (current_scale >= scale) return decimal;
    return slice_from_string(arena_printf(arena, "%.*s%s%0*d", (int)decimal.len, decimal.ptr, current_scale ? "" : ".",
                                          scale - current_scale, 0));
}

void decimal_append_text(struct buffer *out, struct slice decimal) {
    struct slice fraction = get_fraction(decimal);
    bool is_negative = *decimal.ptr == '-';
    size_t zero_count = 0; /* the fraction's last digit is significant, even when it is zero */
    while (zero_count + 1 < fraction.len && fraction.ptr[zero_count] == '0') zero_count++;
    if (decimal.ptr[is_negative] != '0' || zero_count <= MAX_PLAIN_LEADING_ZEROS) {
        buffer_append(out, decimal);
        return;
    }
    const char *first_digit = fraction.ptr + zero_count;
    int following_digit_count = (int)(fraction.len - zero_count - 1);
    buffer_printf(out, "%s%c%s%.*sE-%zu", is_negative ? "-" : "", *first_digit, following_digit_count ? "." : "",
                  following_digit_count, first_digit + 1, zero_count + 1);
}

/* Returns the magnitude of `decimal` times 10^`scale`, truncated. `digits` is scratch space. */
static BIGNUM *parse_unscaled_magnitude(struct slice decimal, int scale, struct buffer *digits) {
    buffer_reset(digits);
    buffer_append_char(digits, '0'); /* one digit remains when all others are truncated */
    for (size_t i = 0; i < decimal.len; i++)
        if (isdigit((unsigned char)decimal.ptr[i])) buffer_append_char(digits, decimal.ptr[i]);
    long added_digits = scale - (long)get_fraction(decimal).len;
    if (added_digits > 0) buffer_printf(digits, "%0*d", (int)added_digits, 0);
    if (added_digits < 0) buffer_truncate(digits, digits->len - min_u64((uint64_t)-added_digits, digits->len - 1));

    BIGNUM *magnitude = nullptr;
    if (!BN_dec2bn(&magnitude, digits->data)) abort(); /* out of memory */
    return magnitude;
}

void decimal_encode_unscaled(struct buffer *bytes, struct slice decimal, int scale, size_t min_size) {
    BIGNUM *magnitude = parse_unscaled_magnitude(decimal, scale, bytes);
    /* In two's complement, -x is the bitwise complement of x - 1. */
    bool is_negative = *decimal.ptr == '-' && !BN_is_zero(magnitude);
    if (is_negative) BN_sub_word(magnitude, 1);
    size_t size = max_u64((size_t)BN_num_bits(magnitude) / 8 + 1, min_size);
    buffer_reset(bytes);
    unsigned char *encoded = (unsigned char *)buffer_extend(bytes, size);
    BN_bn2binpad(magnitude, encoded, (int)size);
    for (size_t i = 0; is_negative && i < size; i++) encoded[i] ^= UINT8_MAX;
    BN_free(magnitude);
}

void decimal_append_base64(struct buffer *out, struct slice decimal, int scale) {
    struct buffer bytes = {};
    decimal_encode_unscaled(&bytes, decimal, scale, 0);
    buffer_append_base64(out, buffer_get_slice(&bytes));
    buffer_free(&bytes);
}
