/* The part of the RegexRouter transform that the EventRouter shares. Used while the configuration is loaded. */
#pragma once

#include "walrelay/base/property_scope.h"

/* Compiles a topic replacement, and reports a failure against `pattern_key` or `replacement_key` of `scope`. Returns
 * nullptr on failure, or if `pattern` or `replacement` is nullptr. */
[[nodiscard]] const struct regex_replacement *regex_router_compile(struct property_scope scope, const char *pattern_key,
                                                                   const char *pattern, const char *replacement_key,
                                                                   const char *replacement);
