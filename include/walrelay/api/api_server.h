/* The HTTP routes of --http: the status page, /status, /history, /metrics, /livez and /readyz. The server runs on the
 * pipeline's loop, so any response shows that the loop is running. Loop thread only. */
#pragma once

#include <uv.h>

#include "walrelay/metrics/collector.h"

struct api_server;

/* Listens on `address` (ADDRESS:PORT), and logs that it does; resolving a host name blocks. Borrows `address` and
 * `collector` until api_server_close. Returns nullptr on failure. */
[[nodiscard]] struct api_server *api_server_create(uv_loop_t *loop, const char *address, struct collector *collector,
                                                   struct error *error);
/* Closes the listener and every connection, so that the loop can end, and gives up `server`. Accepts nullptr. */
void api_server_close(struct api_server *server);
