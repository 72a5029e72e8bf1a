/* The part of JsonConverter that converters with JSON data reuse. Used while the configuration is loaded. */
#pragma once

#include "walrelay/record/converter/converter.h"

/* Creates a JsonConverter from the keys schemas.enable and decimal.format of `scope`. */
[[nodiscard]] struct converter json_converter_load(struct property_scope scope);
