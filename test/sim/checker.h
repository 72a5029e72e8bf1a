/* Checks each invariant at the step in which it could be violated. A violation begins with its kind: lost, phantom,
 * reordered, duplicated, partial (event), mismarked, stalled, unreported (stall), false alarm (of a gap), or misuse
 * (of an interface). */
#pragma once

#include "outbox.h"
#include "walrelay/model/checkpoint.h"

struct process;
struct simulation;

/* Checks that every event up to `position` is delivered or dead-lettered, and marked. */
void checker_check_completion(struct simulation *simulation, struct position position);

/* Checks that the stored checkpoint allows the slot to advance to `position`. */
void checker_check_confirmation(struct simulation *simulation, struct position position);

/* Checks that a gap may exist after `checkpoint`. */
void checker_check_gap(struct simulation *simulation, const struct checkpoint *checkpoint);

/* Checks that `delivery` is not one that the checkpoint at `loaded_position` covers, even if the slot is behind it. */
void checker_check_resend(struct simulation *simulation, struct record_delivery delivery,
                          struct position loaded_position);

/* Checks that `process` reports an error while it cannot store its checkpoint. */
void checker_check_health(struct simulation *simulation, const struct process *process);

/* Checks that the dead letter of row `id` may be removed as delivered. */
void checker_check_dead_letter_removal(struct simulation *simulation, size_t id);

/* Checks that the core may pass `record` to the sink, and fills `delivery`. Returns false after a violation. */
bool checker_check_record(struct simulation *simulation, const struct record *record, struct record_delivery *delivery);

/* Checks that a Kafka transaction of `deliveries` contains only whole events. */
void checker_check_transaction(struct simulation *simulation, const struct record_delivery *deliveries, size_t count);

/* Records that `delivery` is visible to a read_committed consumer, and checks its order and duplicates. */
void checker_record_arrival(struct simulation *simulation, struct record_delivery delivery);

/* Marks row `id` as published, and checks that its event was delivered. */
void checker_record_mark(struct simulation *simulation, size_t id);

/* Returns a description of work that remains to be done, or nullptr. */
const char *checker_find_unfinished_work(const struct simulation *simulation);
