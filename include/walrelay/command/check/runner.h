/* The logic of `check`: runs a fixed list of checks against PostgreSQL and Kafka. It takes no lock and writes to
 * neither. Blocks. */
#pragma once

#include "walrelay/command/check/findings.h"
#include "walrelay/config/program_config.h"

/* Runs every check whose prerequisites are met, and appends the results to `findings`. A failure to connect is a
 * finding too. */
void check_run_all(const struct program_config *config, struct findings *findings);
