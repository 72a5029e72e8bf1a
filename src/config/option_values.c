/* Parses the text of an option into its member of program_config. */
#include <strings.h>

#include "walrelay/config/options.h"

constexpr unsigned MINUTES_PER_HOUR = 60;
constexpr unsigned MINUTES_PER_DAY = 24 * MINUTES_PER_HOUR;

/* Sets `index` to the position of `text` among the "|"-separated `choices`, ignoring case. */
static bool parse_choice(const char *text, const char *choices, unsigned *index) {
    for (unsigned i = 0; *choices; i++) {
        size_t length = strcspn(choices, "|");
        if (strlen(text) == length && strncasecmp(text, choices, length) == 0) {
            *index = i;
            return true;
        }
        choices += length;
        if (*choices == '|') choices++;
    }
    return false;
}

static bool parse_boolean(const char *text, bool *value) {
    unsigned index;
    *value = parse_choice(text, "true|yes|on|1", &index);
    if (*value) return true;
    return parse_choice(text, "false|no|off|0", &index);
}

static bool parse_count(const char *text, uint64_t *count) {
    return slice_parse_u64(slice_from_string(text), count) && *count > 0;
}

static bool parse_duration(const char *text, uint64_t *duration_ms) {
    return string_parse_duration_ms(text, duration_ms) && *duration_ms > 0;
}

static bool parse_backfill(const char *text, uint64_t *max_age_ms) {
    if (strcasecmp(text, "all") == 0) {
        *max_age_ms = BACKFILL_ALL;
        return true;
    }
    if (strcasecmp(text, "none") == 0) {
        *max_age_ms = BACKFILL_NONE;
        return true;
    }
    return parse_duration(text, max_age_ms);
}

/* Parses H:MM or HH:MM, up to 24:00. */
static bool parse_time_of_day(struct slice text, unsigned *minute_of_day) {
    text = slice_trim(text);
    if (text.len < strlen("H:MM") || text.len > strlen("HH:MM")) return false;
    const char *end = text.ptr + text.len;
    const char *colon = end - strlen(":MM");
    if (*colon != ':') return false;

    uint64_t hour;
    uint64_t minute;
    if (!slice_parse_u64(slice_from_range(text.ptr, colon), &hour)) return false;
    if (!slice_parse_u64(slice_from_range(colon + 1, end), &minute)) return false;
    *minute_of_day = (unsigned)(hour * MINUTES_PER_HOUR + minute);
    return minute < MINUTES_PER_HOUR && *minute_of_day <= MINUTES_PER_DAY;
}

static bool parse_time_window(const char *text, struct daily_window *window) {
    const char *dash = strchr(text, '-');
    if (!dash) return false;
    if (!parse_time_of_day(slice_from_range(text, dash), &window->start_minute)) return false;
    if (!parse_time_of_day(slice_from_string(dash + 1), &window->end_minute)) return false;
    return window->start_minute != window->end_minute && window->start_minute < MINUTES_PER_DAY;
}

/* `member` has the type that `option->type` documents. A string member borrows `text`. */
static bool store_value(const struct option_definition *option, const char *text, void *member) {
    if (option->is_valid && !option->is_valid(text)) return false;
    switch (option->type) {
    case OPTION_STRING:
        *(const char **)member = text;
        return true;
    case OPTION_LIST:
    case OPTION_ASSIGNMENTS:
        string_list_add(member, slice_from_string(text));
        return true;
    case OPTION_BOOLEAN:
        return parse_boolean(text, member);
    case OPTION_DURATION:
        return parse_duration(text, member);
    case OPTION_BACKFILL:
        return parse_backfill(text, member);
    case OPTION_COUNT:
        return parse_count(text, member);
    case OPTION_TIME_WINDOW:
        return parse_time_window(text, member);
    case OPTION_CHOICE:
        return parse_choice(text, option->value_name, member);
    }
    unreachable();
}

static const char *get_expected_format(const struct option_definition *option) {
    switch (option->type) {
    case OPTION_STRING:
    case OPTION_LIST:
    case OPTION_ASSIGNMENTS:
        return option->expected_format;
    case OPTION_BOOLEAN:
        return "true or false";
    case OPTION_DURATION:
        return "a positive integer and a unit, such as 500ms, 30s, 5m, 24h or 7d";
    case OPTION_BACKFILL:
        return "all, none, or an age such as 30m, 24h or 7d";
    case OPTION_COUNT:
        return "a positive integer";
    case OPTION_TIME_WINDOW:
        return "two different times of day in UTC, such as 02:00-04:00";
    case OPTION_CHOICE:
        return option->value_name;
    }
    unreachable();
}

bool option_set_value(const struct option_definition *option, const char *origin, struct slice value,
                      struct program_config *config, struct error *error) {
    value = slice_trim(value);
    if (value.len == 0) {
        error_set(error, ERROR_USAGE, "%s is empty", origin);
        return error_set_hint(error, "Set a value, or omit it.");
    }
    const char *text = arena_copy(&config->arena, value).ptr;
    if (store_value(option, text, (char *)config + option->offset)) return true;
    error_set(error, ERROR_USAGE, "%s cannot be \"%s\"", origin, text);
    return error_set_hint(error, "Write %s.", get_expected_format(option));
}
