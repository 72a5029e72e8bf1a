#include "walrelay/base/encoding.h"

#include <openssl/evp.h>

void buffer_append_hex(struct buffer *out, struct slice bytes) {
    static const char hex_digits[] = "0123456789abcdef";
    char *digits = buffer_extend(out, 2 * bytes.len);
    for (size_t i = 0; i < bytes.len; i++) {
        unsigned char byte = (unsigned char)bytes.ptr[i];
        digits[2 * i] = hex_digits[byte >> 4];
        digits[2 * i + 1] = hex_digits[byte & 0xf];
    }
}

void buffer_append_base64(struct buffer *out, struct slice bytes) {
    char *encoded = buffer_extend(out, (bytes.len + 2) / 3 * 4);
    EVP_EncodeBlock((unsigned char *)encoded, (const unsigned char *)bytes.ptr, (int)bytes.len);
}

void buffer_append_base64_url(struct buffer *out, struct slice bytes) {
    size_t start = out->len;
    buffer_append_base64(out, bytes);
    for (char *symbol = strpbrk(out->data + start, "+/"); symbol; symbol = strpbrk(symbol, "+/"))
        *symbol = *symbol == '+' ? '-' : '_';
}

void buffer_append_quoted(struct buffer *out, struct slice text, char quote) {
    buffer_append_char(out, quote);
    for (size_t i = 0; i < text.len; i++) {
        if (text.ptr[i] == quote || text.ptr[i] == '\\') buffer_append_char(out, '\\');
        buffer_append_char(out, text.ptr[i]);
    }
    buffer_append_char(out, quote);
}

void buffer_append_shell_argument(struct buffer *out, const char *text) {
    if (*text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_")]) {
        buffer_append_string(out, text);
        return;
    }
    buffer_append_char(out, '\'');
    for (; *text; text++) {
        if (*text == '\'')
            buffer_append_string(out, "'\\''");
        else
            buffer_append_char(out, *text);
    }
    buffer_append_char(out, '\'');
}
