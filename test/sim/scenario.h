/* The run of one seed: a phase with writes and faults, a recovery phase until everything is delivered, and a clean
 * stop.
 */
#pragma once

#include "simulation.h"

/* Initializes and runs `simulation`. Its `violation` is empty afterwards if every invariant held. */
void scenario_run(struct simulation *simulation, uint64_t seed, bool is_tracing);
