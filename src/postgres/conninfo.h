/* libpq's connection options, and the list of hosts that they name. Any thread. */
#pragma once

#include <libpq-fe.h>

#include "walrelay/base/arena.h"

/* Returns a copy, in `arena`, of the value of `keyword`. Returns nullptr if it is unset or empty, or if `options` is
 * nullptr. */
[[nodiscard]] const char *conninfo_copy_value(struct arena *arena, const PQconninfoOption *options,
                                              const char *keyword);

/* The values of the `host`, `hostaddr` and `port` options: parallel comma-separated lists. nullptr means unset. */
struct host_list {
    const char *hosts;
    const char *ips;
    const char *ports;
};

/* Removes from `list` the address `ip` of `host` and `port`, and allocates the new strings in `arena`. A host name
 * that has no `hostaddr` is replaced by its other addresses, so this may block on DNS. Returns false when no address is
 * left, or when the address is not in the list. */
[[nodiscard]] bool host_list_remove_address(struct host_list *list, struct arena *arena, const char *host,
                                            const char *ip, const char *port);
