/* The sorted keys of some rows of a table, as of one database snapshot. The server stores them in a WITH HOLD cursor,
 * which needs no open transaction. The functions block; one thread at a time. */
#pragma once

#include "walrelay/snapshot/table_session.h"

/* A zeroed list is closed. On the server, its cursor is named after the table's oid. */
struct key_list {
    uint64_t key_count;
    struct buffer last_key; /* a sort key; empty if the list is */
    uint64_t fetched_count;
    struct result *fetched_keys;
    int next_index; /* the first key in `fetched_keys` that has not been consumed */
};

/* Lists the keys of `selection`. The list must be closed, and stays closed on failure. */
[[nodiscard]] bool key_list_open(struct key_list *list, struct table_session *session,
                                 const struct key_selection *selection, struct error *error);
/* Stores up to `max_count` of the next keys, or an empty span at the end. The span is valid until the next call. */
[[nodiscard]] bool key_list_peek_keys(struct key_list *list, struct table_session *session, uint64_t max_count,
                                      struct key_span *span, struct error *error);
/* Replaces `key` with the sort key at `index` of the last span's result. */
void key_list_copy_key(const struct key_list *list, const struct row_query *query, int index, struct buffer *key);
/* Releases the server's storage, and calls key_list_free. */
[[nodiscard]] bool key_list_close(struct key_list *list, struct table_session *session, struct error *error);
/* Frees the contents and zeroes `list`. Does no I/O. */
void key_list_free(struct key_list *list);
