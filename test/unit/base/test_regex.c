#include "walrelay/base/regex.h"

#include "support/suite.h"

#define CLASS_HINT "List the characters in one class, such as [ac-z] for [a-z&&[^b]]."
#define GROUP_HINT "Refer to an existing group as $1 or ${name}; a literal $ is written \\$."

static const struct match_case {
    const char *name;
    const char *pattern;
    const char *text;
    bool ignore_case;
    bool is_match;
} match_cases[] = {
    {.name = "a prefix does not match", .pattern = "out", .text = "outbox", .is_match = false},
    {.name = "a suffix does not match", .pattern = "box", .text = "outbox", .is_match = false},
    {.name = "a later alternative can match the whole text",
     .pattern = "out|outbox",
     .text = "outbox",
     .is_match = true},
    {.name = "a trailing newline is not ignored", .pattern = "a$", .text = "a\n", .is_match = false},
    {.name = "a dot matches a multibyte character", .pattern = "gr..e", .text = "größe", .is_match = true},
    {.name = "a dot does not match a carriage return", .pattern = ".", .text = "\r", .is_match = false},
    {.name = "matching is case-sensitive", .pattern = "outbox", .text = "Outbox", .is_match = false},
    {.name = "ignore_case makes matching case-insensitive",
     .pattern = "outbox",
     .text = "Outbox",
     .ignore_case = true,
     .is_match = true},
    {.name = "a quoted class is literal text", .pattern = "\\Q[a[&&\\E", .text = "[a[&&", .is_match = true},
    {.name = "an escaped bracket in a class", .pattern = "[\\[a]+", .text = "a[", .is_match = true},
    {.name = "invalid UTF-8 does not match",
     .pattern = "a.b",
     .text = "a\xff"
             "b",
     .is_match = false},
};

static const struct replacement_case {
    const char *name;
    const char *pattern;
    const char *replacement;
    const char *text;
    const char *expected;
} replacement_cases[] = {
    {.name = "named and numbered groups",
     .pattern = "(?<a>.)(.*)",
     .replacement = "$2.${a}.$0",
     .text = "Order",
     .expected = "rder.O.Order"},
    {.name = "an empty text", .pattern = "(?<a>.*)", .replacement = "x.${a}", .text = "", .expected = "x."},
    {.name = "a partial match leaves the text unchanged",
     .pattern = "Ord",
     .replacement = "x",
     .text = "Order",
     .expected = "Order"},
    {.name = "the first match is replaced, though it is shorter",
     .pattern = "(.*?)",
     .replacement = "x",
     .text = "Order",
     .expected = "xOrder"},
    {.name = "an unmatched group is empty",
     .pattern = "(a)?(b)",
     .replacement = "$1-$2",
     .text = "b",
     .expected = "-b"},
    {.name = "digits beyond the last group are literal",
     .pattern = "(a)",
     .replacement = "$10",
     .text = "a",
     .expected = "a0"},
    {.name = "escapes", .pattern = "a", .replacement = "\\$1\\\\", .text = "a", .expected = "$1\\"},
};

static const struct error_case {
    const char *name;
    const char *pattern;
    const char *replacement;
    const char *message;
    const char *hint;
} error_cases[] = {
    {.name = "an intersection",
     .pattern = "[a-z&&b]",
     .replacement = "",
     .message = "\"[a-z&&b]\" nests or intersects character classes, which only Java supports",
     .hint = CLASS_HINT},
    {.name = "a nested class",
     .pattern = "[a[b]]",
     .replacement = "",
     .message = "\"[a[b]]\" nests or intersects character classes, which only Java supports",
     .hint = CLASS_HINT},
    {.name = "an unclosed group",
     .pattern = "(a",
     .replacement = "",
     .message = "\"(a\" is not a regular expression: missing closing parenthesis, at character 2",
     .hint = "Correct it; in JSON and properties files a backslash is written twice."},
    {.name = "a group number out of range",
     .pattern = "(a)",
     .replacement = "x$2",
     .message = "in \"x$2\", \"$2\" names no group of the regular expression",
     .hint = GROUP_HINT},
    {.name = "an unknown name",
     .pattern = "(?<a>.)",
     .replacement = "${b}.x",
     .message = "in \"${b}.x\", \"${b}\" names no group of the regular expression",
     .hint = GROUP_HINT},
    {.name = "an unclosed group name",
     .pattern = "(?<a>.)",
     .replacement = "${a",
     .message = "in \"${a\", \"${a\" names no group of the regular expression",
     .hint = GROUP_HINT},
    {.name = "a trailing dollar sign",
     .pattern = "a",
     .replacement = "x$",
     .message = "in \"x$\", \"$\" names no group of the regular expression",
     .hint = GROUP_HINT},
};

static void check_match(void **state) {
    const struct match_case *row = *state;
    struct arena arena = {};
    struct error error;
    const struct regex *regex = regex_compile(&arena, row->pattern, row->ignore_case, &error);
    assert_non_null(regex);
    assert_int_equal(regex_matches(regex, slice_from_string(row->text)), row->is_match);
    arena_free(&arena);
}

static const struct regex_replacement *compile_replacement(struct arena *arena, const char *pattern,
                                                           const char *replacement, struct error *error) {
    const struct regex *regex = regex_compile(arena, pattern, false, error);
    return regex ? regex_compile_replacement(arena, regex, replacement, error) : nullptr;
}

static void check_replacement(void **state) {
    const struct replacement_case *row = *state;
    struct arena arena = {};
    struct buffer out = {};
    struct error error;
    const struct regex_replacement *replacement = compile_replacement(&arena, row->pattern, row->replacement, &error);
    assert_non_null(replacement);
    assert_slice(regex_apply_replacement(replacement, slice_from_string(row->text), &out),
                 slice_from_string(row->expected));
    buffer_free(&out);
    arena_free(&arena);
}

static void check_error(void **state) {
    const struct error_case *row = *state;
    struct arena arena = {};
    struct error error = {};
    assert_null(compile_replacement(&arena, row->pattern, row->replacement, &error));
    assert_error(&error, ERROR_USAGE, row->message, row->hint);
    arena_free(&arena);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, match_cases, check_match);
    SUITE_ADD_TABLE(&suite, replacement_cases, check_replacement);
    SUITE_ADD_TABLE(&suite, error_cases, check_error);
    return suite_run(&suite, "regex");
}
