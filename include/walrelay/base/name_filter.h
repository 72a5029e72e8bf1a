/* Debezium's include and exclude lists of regular expressions. Immutable once loaded, so any thread may use a filter.
 */
#pragma once

#include "walrelay/base/regex.h"

/* A zeroed filter matches every name. */
struct name_filter {
    struct regex_list included;
    struct regex_list excluded; /* Ignored unless `included` is empty. */
    bool has_combining_accent;  /* `included` is in Unicode NFD, so it does not match precomposed characters. */
};

/* Returns whether `filter` selects `name`. */
[[nodiscard]] static inline bool name_filter_matches(const struct name_filter *filter, struct slice name) {
    if (filter->included.count) return regex_list_matches(&filter->included, name);
    return !regex_list_matches(&filter->excluded, name);
}
