/* Wraps the real record processor. The wrapper simulates a schema registry that can be slow or down, and gives each row
 * its number of records. */
#pragma once

#include "walrelay/model/record.h"

struct simulation;

/* Returns a processor that borrows `simulation`. */
struct processor simulated_processor_get_interface(struct simulation *simulation);
