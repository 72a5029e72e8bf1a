#include "walrelay/base/suggestion.h"

#include <assert.h>
#include <ctype.h>

#include "walrelay/base/strings.h"

constexpr size_t MAX_COMPARED_LENGTH = 96;
constexpr size_t MIN_ABBREVIATION_LENGTH = 3;
constexpr size_t MAX_EDIT_DISTANCE = 3;

/* Returns the Levenshtein distance, in which letter case is ignored and a transposition counts as one edit. */
static size_t compute_edit_distance(struct slice a, struct slice b) {
    assert(a.len <= MAX_COMPARED_LENGTH && b.len <= MAX_COMPARED_LENGTH);
    uint8_t distances[MAX_COMPARED_LENGTH + 1][MAX_COMPARED_LENGTH + 1]; /* between each pair of prefixes */
    for (size_t i = 0; i <= a.len; i++) {
        for (size_t j = 0; j <= b.len; j++) {
            size_t distance = i + j;
            if (i > 0 && j > 0) {
                bool is_substitution = tolower((unsigned char)a.ptr[i - 1]) != tolower((unsigned char)b.ptr[j - 1]);
                distance = min_u64(distances[i - 1][j], distances[i][j - 1]) + 1;
                distance = min_u64(distance, distances[i - 1][j - 1] + is_substitution);
            }
            if (i > 1 && j > 1 && a.ptr[i - 1] == b.ptr[j - 2] && a.ptr[i - 2] == b.ptr[j - 1])
                distance = min_u64(distance, distances[i - 2][j - 2] + 1);
            distances[i][j] = (uint8_t)distance;
        }
    }
    return distances[a.len][b.len];
}

void suggestion_add_candidate(struct suggestion *suggestion, const char *candidate) {
    struct slice typed = slice_from_string(suggestion->input);
    struct slice candidate_text = slice_from_string(candidate);
    if (typed.len > MAX_COMPARED_LENGTH || candidate_text.len > MAX_COMPARED_LENGTH) return;

    size_t distance = compute_edit_distance(typed, candidate_text);
    size_t max_distance = max_u64(1, min_u64(typed.len / 3, MAX_EDIT_DISTANCE));
    bool is_abbreviation = typed.len >= MIN_ABBREVIATION_LENGTH && string_starts_with(candidate, suggestion->input);
    if (!is_abbreviation && distance > max_distance) return;
    if (suggestion->best_candidate && distance >= suggestion->distance) return;
    suggestion->best_candidate = candidate;
    suggestion->distance = distance;
}
