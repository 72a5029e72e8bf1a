/* Prints --help, and the documents of `walrelay help TOPIC`, on stdout. Main thread only. */
#pragma once

#include "walrelay/cli/command_table.h"

/* Prints the usage and options of `command`, or of every command when `command` is nullptr. */
void help_print_usage(const struct command_definition *command);
/* Prints the document for `topic`: "man", "bash", "zsh", "fish", "markdown" (docs/options.md) or "debezium-keys" (the
 * key tables of docs/debezium-keys.md). Returns false, and prints nothing, for any other topic and for nullptr. */
[[nodiscard]] bool help_print_topic(const char *topic);
