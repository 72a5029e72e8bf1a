#include "walrelay/base/strings.h"

#include <ctype.h>
#include <stdckdint.h>
#include <stdlib.h>
#include <strings.h>

void string_list_add(struct string_list *list, struct slice text) {
    list->items = (char **)memory_reallocate((void *)list->items, (list->count + 1) * sizeof *list->items);
    list->items[list->count++] = memory_copy_substring(text.ptr, text.len);
}

void string_list_free(struct string_list *list) {
    for (size_t i = 0; i < list->count; i++) free(list->items[i]);
    free((void *)list->items);
    *list = (struct string_list){};
}

struct slice slice_trim(struct slice text) {
    while (text.len && isspace((unsigned char)text.ptr[text.len - 1])) text.len--;
    while (text.len && isspace((unsigned char)text.ptr[0])) {
        text.ptr++;
        text.len--;
    }
    return text;
}

char *string_to_lowercase(char *text) {
    for (size_t i = 0; text[i]; i++) text[i] = (char)tolower((unsigned char)text[i]);
    return text;
}

bool string_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool string_starts_with_any(const char *text, const char *const *prefixes) {
    for (; *prefixes; prefixes++)
        if (string_starts_with(text, *prefixes)) return true;
    return false;
}

bool string_is_one_of(const char *text, const char *const *choices) {
    for (; *choices; choices++)
        if (strcmp(text, *choices) == 0) return true;
    return false;
}

bool string_equals_normalized(const char *a, const char *b) {
    for (;;) {
        a += strspn(a, "_");
        b += strspn(b, "_");
        if (tolower((unsigned char)*a) != tolower((unsigned char)*b)) return false;
        if (!*a) return true;
        a++;
        b++;
    }
}

const char *string_get_suffix_after(const char *text, char separator) {
    const char *last_separator = strrchr(text, separator);
    return last_separator ? last_separator + 1 : text;
}

struct slice assignment_get_name(const char *assignment) {
    return slice_trim((struct slice){.ptr = assignment, .len = strcspn(assignment, "=")});
}

const char *assignment_get_value(const char *assignment) {
    const char *equals_sign = strchr(assignment, '=');
    return equals_sign ? equals_sign + 1 + strspn(equals_sign + 1, " ") : nullptr;
}

const char *environment_find_variable(char *const *environment, const char *name) {
    size_t name_length = strlen(name);
    for (char *const *entry = environment; entry && *entry; entry++)
        if (string_starts_with(*entry, name) && (*entry)[name_length] == '=') return *entry + name_length + 1;
    return nullptr;
}

bool slice_parse_u64(struct slice text, uint64_t *value) {
    *value = 0;
    for (size_t i = 0; i < text.len; i++) {
        if (!isdigit((unsigned char)text.ptr[i])) return false;
        if (ckd_mul(value, *value, 10) || ckd_add(value, *value, text.ptr[i] - '0')) return false;
    }
    return text.len > 0;
}

bool string_parse_duration_ms(const char *text, uint64_t *milliseconds) {
    constexpr uint64_t DAY_MS = 86'400'000;
    constexpr uint64_t MAX_DURATION_MS = 36'525 * DAY_MS; /* 100 years */
    static const struct {
        const char *suffix;
        uint64_t milliseconds;
    } units[] = {
        {.suffix = "ms", .milliseconds = 1},     {.suffix = "s", .milliseconds = 1'000},
        {.suffix = "m", .milliseconds = 60'000}, {.suffix = "h", .milliseconds = 3'600'000},
        {.suffix = "d", .milliseconds = DAY_MS},
    };
    size_t digit_count = strspn(text, "0123456789");
    uint64_t amount;
    if (!slice_parse_u64((struct slice){.ptr = text, .len = digit_count}, &amount)) return false;
    const char *suffix = text + digit_count + strspn(text + digit_count, " ");
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (strcasecmp(suffix, units[i].suffix) != 0) continue;
        if (amount > MAX_DURATION_MS / units[i].milliseconds) return false;
        *milliseconds = amount * units[i].milliseconds;
        return true;
    }
    return false;
}
