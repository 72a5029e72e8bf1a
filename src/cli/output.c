#include "walrelay/cli/output.h"

#include <stdio.h>
#include <stdlib.h>

#include "walrelay/base/encoding.h"
#include "walrelay/base/utf8.h"
#include "walrelay/model/relation.h"

constexpr int JSON_SIGNIFICANT_DIGITS = 12;

struct unit {
    const char *symbol;
    uint64_t scale; /* the number of base units in this unit */
};

json_t *output_bytes_to_json(struct slice bytes) {
    if (!bytes.ptr) return json_null();
    json_t *string = json_stringn(bytes.ptr, bytes.len);
    if (string) return string;
    struct buffer hex = {};
    buffer_append_hex(&hex, bytes);
    json_t *object = json_pack("{s:s}", "hex", buffer_get_string(&hex));
    buffer_free(&hex);
    return object;
}

void output_set_json_count(json_t *object, const char *name, uint64_t count) {
    json_object_set_new(object, name, json_integer((json_int_t)count));
}

void output_print_json(json_t *document) {
    char *line = json_dumps(document, JSON_COMPACT | JSON_REAL_PRECISION(JSON_SIGNIFICANT_DIGITS));
    puts(line);
    free(line);
    json_decref(document);
}

void output_append_bytes(struct buffer *text, struct slice bytes) {
    if (!bytes.ptr) {
        buffer_append_string(text, "NULL");
        return;
    }
    struct buffer hex = {};
    buffer_append_printable(text, utf8_is_valid(bytes) ? bytes : bytea_encode(bytes, &hex));
    buffer_free(&hex);
}

/* `units` is in descending order and ends with the base unit, which is printed without a decimal digit. */
static void append_quantity(struct buffer *text, uint64_t amount, const struct unit *units) {
    const struct unit *unit = units;
    while (unit->scale > 1 && amount < unit->scale) unit++;
    int decimal_digits = unit->scale > 1 ? 1 : 0;
    buffer_printf(text, "%.*f %s", decimal_digits, (double)amount / (double)unit->scale, unit->symbol);
}

void output_append_size(struct buffer *text, uint64_t size_bytes) {
    static const struct unit units[] = {
        {.symbol = "GB", .scale = 1'000'000'000},
        {.symbol = "MB", .scale = 1'000'000},
        {.symbol = "kB", .scale = 1'000},
        {.symbol = "B", .scale = 1},
    };
    append_quantity(text, size_bytes, units);
}

void output_append_duration(struct buffer *text, uint64_t duration_ms) {
    static const struct unit units[] = {
        {.symbol = "d", .scale = 86'400'000}, {.symbol = "h", .scale = 3'600'000}, {.symbol = "min", .scale = 60'000},
        {.symbol = "s", .scale = 1'000},      {.symbol = "ms", .scale = 1},
    };
    append_quantity(text, duration_ms, units);
}
