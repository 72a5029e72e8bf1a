#include "walrelay/base/regex.h"

#include <ctype.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

struct regex {
    pcre2_code *anchored;   /* matches only the whole text */
    pcre2_code *unanchored; /* finds the first match */
    uint32_t group_count;
};

struct replacement_segment {
    struct slice literal; /* a null slice when the segment is a group reference */
    uint32_t group;
};

struct regex_replacement {
    const struct regex *regex;
    size_t segment_count;
    struct replacement_segment segments[];
};

/* In Java, "[" inside a character class starts a nested class and "&&" intersects two. PCRE2 reads both as literal
 * characters, so it would silently match different text. */
static bool has_nested_or_intersected_class(const char *pattern) {
    bool is_in_class = false;
    for (const char *position = pattern; *position; position++) {
        if (position[0] == '\\' && position[1] == 'Q') {
            position = strstr(position, "\\E");
            if (!position) return false;
        }
        if (is_in_class && (*position == '[' || (position[0] == '&' && position[1] == '&'))) return true;
        if (*position == '[' || *position == ']') is_in_class = *position == '[';
        if (position[0] == '\\' && position[1]) position++;
    }
    return false;
}

static void release_code(void *code) {
    pcre2_code_free(code);
}

static pcre2_code *compile_pattern(struct arena *arena, const char *pattern, uint32_t options, struct error *error) {
    int error_number;
    PCRE2_SIZE error_offset;
    options |= PCRE2_UTF | PCRE2_NEVER_BACKSLASH_C | PCRE2_MATCH_INVALID_UTF;
    pcre2_compile_context *context = pcre2_compile_context_create(nullptr);
    pcre2_set_newline(context, PCRE2_NEWLINE_ANY);
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, options, &error_number, &error_offset, context);
    pcre2_compile_context_free(context);
    if (!code) {
        PCRE2_UCHAR reason[ERROR_TEXT_SIZE];
        pcre2_get_error_message(error_number, reason, sizeof reason);
        error_set(error, ERROR_USAGE, "\"%s\" is not a regular expression: %s, at character %zu", pattern, reason,
                  error_offset);
        error_set_hint(error, "Correct it; in JSON and properties files a backslash is written twice.");
        return nullptr;
    }
    arena_defer(arena, release_code, code);
    /* Where the system forbids JIT compilation this fails, and PCRE2 uses its interpreter. */
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
    return code;
}

const struct regex *regex_compile(struct arena *arena, const char *pattern, bool ignore_case, struct error *error) {
    if (has_nested_or_intersected_class(pattern)) {
        error_set(error, ERROR_USAGE, "\"%s\" nests or intersects character classes, which only Java supports",
                  pattern);
        error_set_hint(error, "List the characters in one class, such as [ac-z] for [a-z&&[^b]].");
        return nullptr;
    }
    uint32_t options = ignore_case ? PCRE2_CASELESS : 0;
    struct regex *regex = ARENA_NEW(arena, struct regex, 1);
    regex->unanchored = compile_pattern(arena, pattern, options, error);
    if (!regex->unanchored) return nullptr;
    regex->anchored = compile_pattern(arena, pattern, options | PCRE2_ANCHORED | PCRE2_ENDANCHORED, error);
    if (!regex->anchored) return nullptr;
    pcre2_pattern_info(regex->anchored, PCRE2_INFO_CAPTURECOUNT, &regex->group_count);
    return regex;
}

static bool find_match(const pcre2_code *code, struct slice text, pcre2_match_data *match_data) {
    return pcre2_match(code, (PCRE2_SPTR)text.ptr, text.len, 0, 0, match_data, nullptr) >= 0;
}

bool regex_matches(const struct regex *regex, struct slice text) {
    pcre2_match_data *match_data = pcre2_match_data_create(1, nullptr);
    bool is_match = find_match(regex->anchored, text, match_data);
    pcre2_match_data_free(match_data);
    return is_match;
}

bool regex_list_matches(const struct regex_list *list, struct slice text) {
    for (size_t i = 0; i < list->count; i++)
        if (regex_matches(list->items[i], text)) return true;
    return false;
}

/* Each of the next three functions parses one segment of a replacement. It returns the position after the segment, or
 * nullptr when the segment is invalid. */

static const char *parse_group_name(struct arena *arena, const struct regex *regex, const char *name, uint32_t *group) {
    const char *closing_brace = strchr(name, '}');
    if (!closing_brace) return nullptr;
    const char *terminated_name = arena_copy(arena, slice_from_range(name, closing_brace)).ptr;
    int number = pcre2_substring_number_from_name(regex->anchored, (PCRE2_SPTR)terminated_name);
    if (number <= 0) return nullptr;
    *group = (uint32_t)number;
    return closing_brace + 1;
}

static const char *parse_group_number(const struct regex *regex, const char *digits, uint32_t *group) {
    if (!isdigit((unsigned char)*digits)) return nullptr;
    *group = (uint32_t)(*digits++ - '0');
    /* As in Java, a further digit is part of the number only if a group with that number exists. */
    for (; isdigit((unsigned char)*digits); digits++) {
        uint32_t longer_number = *group * 10 + (uint32_t)(*digits - '0');
        if (longer_number > regex->group_count) break;
        *group = longer_number;
    }
    return *group <= regex->group_count ? digits : nullptr;
}

static const char *parse_segment(struct arena *arena, const struct regex *regex, const char *start,
                                 struct replacement_segment *segment) {
    if (start[0] == '$' && start[1] == '{') return parse_group_name(arena, regex, start + 2, &segment->group);
    if (start[0] == '$') return parse_group_number(regex, start + 1, &segment->group);
    if (start[0] == '\\') start++;
    if (!*start) return nullptr;
    segment->literal = (struct slice){.ptr = start, .len = 1 + strcspn(start + 1, "$\\")};
    return start + segment->literal.len;
}

const struct regex_replacement *regex_compile_replacement(struct arena *arena, const struct regex *regex,
                                                          const char *replacement, struct error *error) {
    struct slice text = arena_copy(arena, slice_from_string(replacement));
    struct regex_replacement *compiled =
        arena_allocate(arena, sizeof *compiled + text.len * sizeof *compiled->segments);
    compiled->regex = regex;
    for (const char *position = text.ptr; *position;) {
        const char *next = parse_segment(arena, regex, position, &compiled->segments[compiled->segment_count++]);
        if (!next) {
            error_set(error, ERROR_USAGE, "in \"%s\", \"%.*s\" names no group of the regular expression", replacement,
                      (int)strcspn(position, "}") + 1, position);
            error_set_hint(error, "Refer to an existing group as $1 or ${name}; a literal $ is written \\$.");
            return nullptr;
        }
        position = next;
    }
    return compiled;
}

/* `offsets` is PCRE2's output vector: the start and the end of the match, then those of each group. */
static void replace_match(const struct regex_replacement *replacement, struct slice text, const PCRE2_SIZE *offsets,
                          struct buffer *out) {
    buffer_reset(out);
    buffer_append(out, (struct slice){.ptr = text.ptr, .len = offsets[0]});
    for (size_t i = 0; i < replacement->segment_count; i++) {
        const struct replacement_segment *segment = &replacement->segments[i];
        const PCRE2_SIZE *group = offsets + 2 * (size_t)segment->group;
        if (segment->literal.ptr)
            buffer_append(out, segment->literal);
        else if (group[0] != PCRE2_UNSET)
            buffer_append(out, slice_from_range(text.ptr + group[0], text.ptr + group[1]));
    }
    buffer_append(out, slice_from_range(text.ptr + offsets[1], text.ptr + text.len));
}

struct slice regex_apply_replacement(const struct regex_replacement *replacement, struct slice text,
                                     struct buffer *out) {
    const struct regex *regex = replacement->regex;
    pcre2_match_data *match_data = pcre2_match_data_create(regex->group_count + 1, nullptr);
    const PCRE2_SIZE *offsets = pcre2_get_ovector_pointer(match_data);
    /* The first match can be shorter than `text`. Only then is a second, anchored match needed. */
    if (find_match(regex->unanchored, text, match_data) &&
        (offsets[1] - offsets[0] == text.len || regex_matches(regex, text))) {
        replace_match(replacement, text, offsets, out);
        text = buffer_get_slice(out);
    }
    pcre2_match_data_free(match_data);
    return text;
}
