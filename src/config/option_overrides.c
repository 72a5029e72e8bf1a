#include "walrelay/config/option_overrides.h"

#include <assert.h>

#include "walrelay/config/options.h"

static const struct option_definition *get_option(const char *option_name) {
    const struct option_definition *option = option_find_by_name(option_name);
    assert(option);
    return option;
}

bool option_overrides_is_set(const struct option_overrides *overrides, const char *option_name) {
    return overrides->is_set[option_get_index(get_option(option_name))];
}

void option_overrides_set_from_file(struct option_overrides *overrides, struct property_scope scope,
                                    const char *option_name, const char *value) {
    if (scope.reader->has_failed || option_overrides_is_set(overrides, option_name)) return;
    const struct option_definition *option = get_option(option_name);
    overrides->is_set[option_get_index(option)] = true;
    if (!value) return;
    const char *origin = scope.properties->path ? scope.properties->path : option_name;
    if (!option_set_value(option, origin, slice_from_string(value), overrides->config, scope.reader->error))
        scope.reader->has_failed = true;
}

const char *option_overrides_format_effect(const struct option_overrides *overrides, const char *option_name) {
    return arena_printf(&overrides->config->arena, "is overridden by --%s", option_name);
}
