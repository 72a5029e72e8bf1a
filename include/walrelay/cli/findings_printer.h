/* Prints the results of `check` on stdout. Main thread only. */
#pragma once

#include "walrelay/command/check/findings.h"

/* Prints a line for each finding, a "Fix:" line for each hint, and a summary. */
void findings_print_text(const struct findings *findings);
/* Prints one indented JSON object. */
void findings_print_json(const struct findings *findings);
