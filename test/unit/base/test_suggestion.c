#include "walrelay/base/suggestion.h"

#include "support/suite.h"

#define X25 "xxxxxxxxxxxxxxxxxxxxxxxxx"

static const struct suggestion_case {
    const char *name;
    const char *typed;
    const char *expected;
} suggestion_cases[] = {
    {.name = "a missing letter", .typed = "brokrs", .expected = "brokers"},
    {.name = "transposed letters", .typed = "solt", .expected = "slot"},
    {.name = "different letter case", .typed = "TOPIC", .expected = "topic"},
    {.name = "an abbreviation", .typed = "pub", .expected = "publication"},
    {.name = "too short an abbreviation", .typed = "pu", .expected = nullptr},
    {.name = "the closest candidate is chosen", .typed = "retry-mas", .expected = "retry-max"},
    {.name = "no close candidate", .typed = "verbose", .expected = nullptr},
    {.name = "too long to compare", .typed = X25 X25 X25 X25, .expected = nullptr},
};

static void check_suggestion(void **state) {
    static const char *const candidates[] = {"brokers", "slot", "topic", "publication", "retry-min", "retry-max"};
    const struct suggestion_case *row = *state;
    struct suggestion suggestion = {.input = row->typed};
    for (size_t i = 0; i < COUNT_OF(candidates); i++) suggestion_add_candidate(&suggestion, candidates[i]);
    assert_nullable_string(suggestion.best_candidate, row->expected);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, suggestion_cases, check_suggestion);
    return suite_run(&suite, "suggestion");
}
