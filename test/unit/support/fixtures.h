/* Builds small values that several tests need. Independent of the test framework. */
#pragma once

#include "walrelay/base/strings.h"
#include "walrelay/model/event.h"

/* The initializer of a string_list that borrows its items. */
#define STRING_LIST(...) {.items = (char *[]){__VA_ARGS__}, .count = COUNT_OF(((char *[]){__VA_ARGS__}))}

/* Returns the relation public.outbox with the space-separated `column_names`. A column has type text, unless its name
 * has the suffix ":bytea". */
[[nodiscard]] [[gnu::returns_nonnull]] struct relation *fixture_create_relation(const char *column_names);

/* Returns an event with one record. `id` is the value of its only column, its event id, and the record's value. */
[[nodiscard]] [[gnu::returns_nonnull]] struct event *fixture_create_event(struct position position, const char *id);

/* Advances `state` and returns a pseudo-random number below `limit`. The sequence is the same on every machine. */
uint64_t fixture_next_random(uint64_t *state, uint64_t limit);
