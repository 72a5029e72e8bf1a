/* Leadership of a slot name. A term lasts from taking the advisory leader lock until the connection that holds it is
 * closed. The server closes that connection when it stays idle, which is how a suspended leader loses the lock.
 *
 * A source embeds one leader_term, at a stable address, and reuses it for every term. The lock connection belongs to
 * `worker`: the functions marked "Worker" block and run in its tasks, and the others run on the loop thread. */
#pragma once

#include "walrelay/checkpoint/unsent_ranges.h"
#include "walrelay/postgres/auxiliary_connection.h"
#include "walrelay/postgres/leader_lock.h"
#include "walrelay/postgres/slot.h"
#include "walrelay/source/table_resolver.h"

constexpr uint64_t LEADER_PING_INTERVAL_MS = 3'000;

struct leader_term {
    /* These live as long as the source. */
    const struct source_config *config;
    uv_loop_t *loop;
    struct worker *worker;
    struct auxiliary_connection *auxiliary; /* to `address` */
    struct table_resolver resolver;

    /* The source's tasks fill these, and leader_term_end resets them. Once reading has begun, only `connection` and
     * `slot` change, and other threads may read the rest. */
    struct connection *connection; /* holds the lock, and never streams */
    struct server_address address;
    struct source_identity identity;
    struct leader_state state; /* points to `identity.slot` and `catalog` */
    struct slot_status slot;
    struct catalog catalog;
    unsigned standby_attempt_count;
    struct buffer holder_description; /* of the session that holds the slot or the lock instead */
    /* Part of the checkpoint, and empty without one. Loop thread only once reading has begun. */
    struct unsent_ranges unsent_ranges;

    /* Loop thread only. */
    struct task *acquire_task;
    struct task *ping_task;
    uint64_t next_acquire_ms;
    uint64_t next_ping_ms;
    uint64_t next_socket_check_ms;
};

/* Borrows `workers` and `config`. */
void leader_term_init(struct leader_term *term, struct worker_group *workers, const struct source_config *config);
/* Frees the contents of `term`, which must not be in a term. */
void leader_term_free(struct leader_term *term);

/* Polls the task `acquire(context)`, which connects, calls leader_term_try_lock and validates the set-up. While that
 * fails with ERROR_STANDBY, it is retried on the same connection and the result is POLL_STALLED. POLL_DONE fills
 * `identity`. */
[[nodiscard]] enum poll_result leader_term_poll_acquire(struct leader_term *term, task_function *acquire, void *context,
                                                        struct source_identity *identity, struct error *error);
/* Call it at every step once leadership is acquired. Pings the server when the lock connection is otherwise idle, and
 * fails once that connection is lost. */
[[nodiscard]] bool leader_term_keep_alive(struct leader_term *term, struct error *error);
/* Ends the term. The source must first release its own tasks on `worker`. The lock is released as soon as that worker
 * is idle. Returns true when the auxiliary connection is idle too, and a new term may begin; poll it until then. */
[[nodiscard]] bool leader_term_end(struct leader_term *term);

/* Worker. Takes the lock unless this or another connection holds it, and refreshes `slot`. */
[[nodiscard]] bool leader_term_try_lock(struct leader_term *term, struct error *error);
/* Worker. True when this relay holds the lock and no other program, such as Debezium, is streaming from the slot. */
[[nodiscard]] bool leader_term_is_leader(const struct leader_term *term);
/* Worker. Sets the error that names the current holder of the slot, and returns false. Its kind is ERROR_STANDBY, until
 * RUN_MODE_DROP_SLOT has made enough attempts. */
bool leader_term_set_standby_error(struct leader_term *term, enum run_mode run_mode, struct error *error);
/* Worker. Runs a trivial statement, which resets the server's idle timeout. */
[[nodiscard]] bool leader_term_ping_server(struct leader_term *term, struct error *error);
/* Worker. Fails unless the slot is healthy, inactive and at `slot.confirmed_lsn`. Nothing protects the slot while the
 * leader is not streaming from it. */
[[nodiscard]] bool leader_term_check_slot_unchanged(const struct leader_term *term, struct error *error);
