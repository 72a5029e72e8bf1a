/* Prints a record on one line of stdout, for `tail`. A negative `partition` is unknown. Main thread only. */
#pragma once

#include "walrelay/model/record.h"

/* Prints the topic, partition, key, headers and value, separated by tabs. */
void record_print_text(const struct record *record, int32_t partition);
/* Prints the same fields as a JSON object, with the record's timestamp if it has one. */
void record_print_json(const struct record *record, int32_t partition);
