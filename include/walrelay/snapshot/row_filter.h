/* Selects the rows that a snapshot reads in each table of a catalog. A plain value. */
#pragma once

#include "walrelay/base/strings.h"

/* A zeroed filter selects every row. The caller owns `conditions` and `slot`. */
struct row_filter {
    uint64_t max_age_ms;           /* measured from the first start of the snapshot, also after a resume; 0: any age */
    uint64_t newest_count;         /* only this many of the newest rows of each table; 0: no limit */
    struct string_list conditions; /* empty, or for each table SQL that is empty or begins with " AND " */
    /* The slot that will be streamed from its current position after the snapshot, or nullptr. A row is omitted if a
     * temporary copy of that slot shows its insert; if no copy can be decoded, the row is read. */
    const char *slot;
    /* Lists the keys of all selected rows at the start, even if an index would allow reading without a list, so that no
     * row that is committed later is read. It has no effect if the list exceeds temp_file_limit. */
    bool is_point_in_time;
    bool is_unordered; /* saves the server a sort; not with `newest_count`, and not resumable */
};
