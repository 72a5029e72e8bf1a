/* The last step of loading configuration files: classifies every key by its definition. Used on one thread. */
#pragma once

#include "walrelay/config/debezium.h"

/* Rejects, or warns about, each connector key that was not read, unless it is known to have no effect. Unless one is
 * rejected, then fills the key reports of the program_config. Call it after every debezium_read_* function. */
void key_review_run(struct debezium_reader *reader);
