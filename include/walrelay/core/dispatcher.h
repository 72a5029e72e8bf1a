/* Takes the unsent events in order, and filters out, dead-letters or enqueues each one. It stops at the first event
 * that must wait, so no event overtakes an earlier one. Its state is part of `struct delivery`. Loop thread only. */
#pragma once

#include "walrelay/core/delivery.h"

/* Dispatches `tracked`, the newest event, if no unsent event precedes it. dispatcher_dispatch_unsent would do the same,
 * but only after the event has left the CPU cache. */
void dispatcher_dispatch_newest(struct delivery *delivery, struct tracked_event *tracked, uint64_t now_ms);

/* Dispatches as many unsent events as possible, then calls delivery_send_queued with `should_flush`. */
void dispatcher_dispatch_unsent(struct delivery *delivery, bool should_flush, uint64_t now_ms);
