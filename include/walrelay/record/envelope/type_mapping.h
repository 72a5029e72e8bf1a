/* Debezium's mapping from PostgreSQL types to Connect types. Any thread. */
#pragma once

#include "walrelay/model/relation.h"
#include "walrelay/model/schema.h"
#include "walrelay/record/envelope/envelope_config.h"

/* Type OIDs in addition to those of relation.h, which only this mapping distinguishes from text. */
constexpr uint32_t TYPE_TIMETZ = 1266;
constexpr uint32_t TYPE_BIT = 1560;
constexpr uint32_t TYPE_VARBIT = 1562;

/* How PostgreSQL's text becomes the text of a value. */
enum text_conversion {
    CONVERT_NONE,
    CONVERT_BOOLEAN,
    CONVERT_FLOAT,
    CONVERT_BYTEA,
    CONVERT_NUMERIC,
    CONVERT_EPOCH_DAYS,
    CONVERT_TIME_UNITS, /* To a count of units since 1970, or for a time of day since midnight. */
    CONVERT_ISO_STRING,
    CONVERT_ZONED_TIME,
    CONVERT_BITS,
};

struct type_mapping {
    enum text_conversion conversion;
    enum value_type value_type;
    enum logical_type logical_type;
    const char *schema_name;  /* nullptr for an unnamed schema. */
    int64_t units_per_second; /* For CONVERT_TIME_UNITS. */
};

/* Returns the mapping for `type_oid`, which is the type of `column` or, for an array, of its elements. */
[[nodiscard]] struct type_mapping type_mapping_select(uint32_t type_oid, const struct column *column,
                                                      const struct type_modes *modes);
