/* The option table. Flags, WALRELAY_* variables, --help, the man page, shell completion and docs/options.md are all
 * derived from it. The table is constant, so any thread may read it. */
#pragma once

#include "walrelay/base/error.h"
#include "walrelay/config/program_config.h"

/* One bit for each group of commands that accept the same options. */
enum command_bit {
    COMMAND_BIT_RUN = 1 << 0,
    COMMAND_BIT_SLOT_CREATE = 1 << 1,
    COMMAND_BIT_SLOT_DROP = 1 << 2,
    COMMAND_BIT_DEAD_LETTERS_RETRY = 1 << 3,
    COMMAND_BIT_DEAD_LETTERS_OTHER = 1 << 4,
    COMMAND_BIT_CHECK = 1 << 5,
    COMMAND_BIT_TAIL = 1 << 6,
    COMMAND_BIT_STATUS = 1 << 7,
    COMMAND_BIT_SQL = 1 << 8,
    COMMAND_BIT_PROBE = 1 << 9,
    COMMAND_BIT_FIND = 1 << 10,
    COMMAND_BIT_VERIFY = 1 << 11,
    COMMAND_BIT_REPLAY = 1 << 12,
    COMMAND_BIT_SLOT_RECOVER = 1 << 13,
};

constexpr unsigned ALL_COMMANDS = (COMMAND_BIT_SLOT_RECOVER << 1) - 1;

/* The syntax of an option's value. Each comment gives the type of the member that stores it. */
enum option_type {
    OPTION_STRING,      /* const char * */
    OPTION_LIST,        /* struct string_list; flags replace the variable's items */
    OPTION_ASSIGNMENTS, /* struct string_list of KEY=VALUE; flags are appended to the variable's items */
    OPTION_BOOLEAN,     /* bool */
    OPTION_DURATION,    /* uint64_t milliseconds, above 0 */
    OPTION_BACKFILL,    /* uint64_t: a duration, or the constant for "all" or "none" */
    OPTION_COUNT,       /* uint64_t, above 0 */
    OPTION_TIME_WINDOW, /* struct daily_window */
    OPTION_CHOICE,      /* an int-sized enum: the value's index among the "|"-separated words of `value_name` */
};

struct option_definition {
    const char *name; /* "route-by" defines --route-by and WALRELAY_ROUTE_BY */
    char short_name;  /* 'X' defines -X; 0 when there is no short flag */
    enum option_type type;
    size_t offset;                   /* of the member in struct program_config */
    const char *value_name;          /* shown after the flag in the help; nullptr for OPTION_BOOLEAN */
    const char *default_value;       /* parsed like a user's value when nothing sets the option */
    const char *default_description; /* describes a default that is computed later */
    unsigned commands;               /* the command_bit of each command that accepts the option */
    const char *help;

    /* An additional check of a string or list value, and the description of a valid value for the hint. */
    bool (*is_valid)(const char *value);
    const char *expected_format;
};

constexpr size_t VARIABLE_NAME_SIZE = 64;
constexpr char VARIABLE_PREFIX[] = "WALRELAY_";

extern const struct option_definition option_table[];
extern const size_t option_count;

/* Returns the option whose flag is --`name`, or nullptr. */
[[nodiscard]] const struct option_definition *option_find_by_name(const char *name);
/* Returns the index of `option` in option_table. */
[[nodiscard]] size_t option_get_index(const struct option_definition *option);
/* Writes the name of the option's environment variable. */
void option_format_variable_name(const struct option_definition *option, char name[static VARIABLE_NAME_SIZE]);
/* True when each occurrence of the option appends to a list. */
[[nodiscard]] bool option_is_repeatable(const struct option_definition *option);
/* Parses `value` and stores it in `config`; a repeatable option appends it. On failure sets an ERROR_USAGE that names
 * `origin`, the flag, variable or file that supplied `value`. */
[[nodiscard]] bool option_set_value(const struct option_definition *option, const char *origin, struct slice value,
                                    struct program_config *config, struct error *error);
