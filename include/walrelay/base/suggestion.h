/* Finds the closest match to a misspelt name, for "Did you mean ...?". Set `input`, add each candidate, then read
 * `best_candidate`. All strings are borrowed. Any thread. */
#pragma once

#include <stddef.h>

struct suggestion {
    const char *input;          /* the user's input */
    const char *best_candidate; /* the closest candidate so far; nullptr when none is close enough */
    size_t distance;            /* the edit distance from `input` to `best_candidate` */
};

/* Makes `candidate` the best one when it is closer than the current one, and `input` is a plausible misspelling or
 * abbreviation of it. */
void suggestion_add_candidate(struct suggestion *suggestion, const char *candidate);
