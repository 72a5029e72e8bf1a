/* Prints the result of `status` on stdout. Main thread only. */
#pragma once

#include "walrelay/command/status.h"

/* Prints one labelled line for each measurement. */
void status_report_print_text(const struct status_report *report);
/* Prints one JSON object, in which an unknown value is null. */
void status_report_print_json(const struct status_report *report);
