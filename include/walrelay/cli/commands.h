/* The entry point of each command, defined in cli/cmd_<name>.c.
 *
 * Each function validates `config`, prints its results and errors, and returns the exit code. Main thread only. */
#pragma once

#include "walrelay/cli/exit_code.h"
#include "walrelay/config/program_config.h"

typedef enum exit_code command_function(const struct program_config *config);

/* cmd_run.c: the commands that acquire the leader lock. */
[[nodiscard]] command_function cmd_run;
[[nodiscard]] command_function cmd_slot_create;
[[nodiscard]] command_function cmd_slot_recover;
[[nodiscard]] command_function cmd_slot_drop;

[[nodiscard]] command_function cmd_check;
[[nodiscard]] command_function cmd_tail;
[[nodiscard]] command_function cmd_status;
[[nodiscard]] command_function cmd_find;
[[nodiscard]] command_function cmd_verify;
[[nodiscard]] command_function cmd_replay;
[[nodiscard]] command_function cmd_sql;
[[nodiscard]] command_function cmd_probe;

/* cmd_dead_letters.c */
[[nodiscard]] command_function cmd_dead_letters_list;
[[nodiscard]] command_function cmd_dead_letters_show;
[[nodiscard]] command_function cmd_dead_letters_retry;
[[nodiscard]] command_function cmd_dead_letters_discard;
[[nodiscard]] command_function cmd_dead_letters_park;
