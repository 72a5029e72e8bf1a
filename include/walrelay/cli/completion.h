/* Generates shell completion scripts from the command and option tables. Main thread only. */
#pragma once

/* Prints the script for bash on stdout. */
void completion_print_bash(void);
/* Prints the script for zsh on stdout. */
void completion_print_zsh(void);
/* Prints the script for fish on stdout. */
void completion_print_fish(void);
