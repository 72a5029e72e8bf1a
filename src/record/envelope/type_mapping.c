#include "walrelay/record/envelope/type_mapping.h"

#define DEBEZIUM_DATA_PACKAGE "io.debezium.data."
#define DEBEZIUM_TIME_PACKAGE "io.debezium.time."

static constexpr int64_t MILLISECONDS_PER_SECOND = 1'000;
static constexpr int64_t MICROSECONDS_PER_SECOND = 1'000'000;
static constexpr int64_t NANOSECONDS_PER_SECOND = 1'000'000'000;
static constexpr int32_t MILLISECOND_PRECISION = 3;

static struct type_mapping map_to_type(enum text_conversion conversion, enum value_type value_type) {
    return (struct type_mapping){.conversion = conversion, .value_type = value_type};
}

static struct type_mapping map_to_named_type(enum text_conversion conversion, enum value_type value_type,
                                             const char *schema_name) {
    return (struct type_mapping){.conversion = conversion, .value_type = value_type, .schema_name = schema_name};
}

static struct type_mapping map_to_time_units(enum value_type value_type, const char *schema_name,
                                             int64_t units_per_second) {
    return (struct type_mapping){
        .conversion = CONVERT_TIME_UNITS,
        .value_type = value_type,
        .schema_name = schema_name,
        .units_per_second = units_per_second,
    };
}

static struct type_mapping add_logical_type(struct type_mapping mapping, enum logical_type logical_type) {
    mapping.logical_type = logical_type;
    return mapping;
}

static struct type_mapping map_timestamp(enum time_mode mode, bool fits_milliseconds) {
    if (mode == TIME_MODE_CONNECT)
        return add_logical_type(
            map_to_time_units(VALUE_INT64, CONNECT_DATA_PACKAGE "Timestamp", MILLISECONDS_PER_SECOND),
            LOGICAL_TIMESTAMP);
    if (mode == TIME_MODE_ISO_STRING)
        return map_to_named_type(CONVERT_ISO_STRING, VALUE_STRING, DEBEZIUM_TIME_PACKAGE "IsoTimestamp");
    if (mode == TIME_MODE_NANOSECONDS)
        return map_to_time_units(VALUE_INT64, DEBEZIUM_TIME_PACKAGE "NanoTimestamp", NANOSECONDS_PER_SECOND);
    if (mode != TIME_MODE_MICROSECONDS && fits_milliseconds)
        return map_to_time_units(VALUE_INT64, DEBEZIUM_TIME_PACKAGE "Timestamp", MILLISECONDS_PER_SECOND);
    return map_to_time_units(VALUE_INT64, DEBEZIUM_TIME_PACKAGE "MicroTimestamp", MICROSECONDS_PER_SECOND);
}

static struct type_mapping map_time(enum time_mode mode, bool fits_milliseconds) {
    if (mode == TIME_MODE_CONNECT)
        return add_logical_type(map_to_time_units(VALUE_INT32, CONNECT_DATA_PACKAGE "Time", MILLISECONDS_PER_SECOND),
                                LOGICAL_TIME);
    if (mode == TIME_MODE_ISO_STRING)
        return map_to_named_type(CONVERT_ISO_STRING, VALUE_STRING, DEBEZIUM_TIME_PACKAGE "IsoTime");
    if (mode == TIME_MODE_NANOSECONDS)
        return map_to_time_units(VALUE_INT64, DEBEZIUM_TIME_PACKAGE "NanoTime", NANOSECONDS_PER_SECOND);
    if (mode == TIME_MODE_ADAPTIVE && fits_milliseconds)
        return map_to_time_units(VALUE_INT32, DEBEZIUM_TIME_PACKAGE "Time", MILLISECONDS_PER_SECOND);
    return map_to_time_units(VALUE_INT64, DEBEZIUM_TIME_PACKAGE "MicroTime", MICROSECONDS_PER_SECOND);
}

static struct type_mapping map_date(enum time_mode mode) {
    if (mode == TIME_MODE_CONNECT)
        return add_logical_type(map_to_named_type(CONVERT_EPOCH_DAYS, VALUE_INT32, CONNECT_DATA_PACKAGE "Date"),
                                LOGICAL_DATE);
    if (mode == TIME_MODE_ISO_STRING)
        return map_to_named_type(CONVERT_ISO_STRING, VALUE_STRING, DEBEZIUM_TIME_PACKAGE "IsoDate");
    return map_to_named_type(CONVERT_EPOCH_DAYS, VALUE_INT32, DEBEZIUM_TIME_PACKAGE "Date");
}

static struct type_mapping map_numeric(enum decimal_mode mode, bool has_fixed_scale) {
    if (mode == DECIMAL_MODE_STRING) return map_to_type(CONVERT_NUMERIC, VALUE_STRING);
    if (mode == DECIMAL_MODE_DOUBLE) return map_to_type(CONVERT_NUMERIC, VALUE_DOUBLE);
    if (has_fixed_scale)
        return add_logical_type(map_to_named_type(CONVERT_NUMERIC, VALUE_BYTES, CONNECT_DATA_PACKAGE "Decimal"),
                                LOGICAL_DECIMAL);
    return add_logical_type(
        map_to_named_type(CONVERT_NUMERIC, VALUE_STRUCT, DEBEZIUM_DATA_PACKAGE "VariableScaleDecimal"),
        LOGICAL_VARIABLE_SCALE_DECIMAL);
}

struct type_mapping type_mapping_select(uint32_t type_oid, const struct column *column,
                                        const struct type_modes *modes) {
    int32_t modifier = column->type_modifier;
    bool fits_milliseconds = modifier >= 0 && modifier <= MILLISECOND_PRECISION;
    switch (type_oid) {
    case TYPE_BOOL:
        return map_to_type(CONVERT_BOOLEAN, VALUE_BOOLEAN);
    case TYPE_INT2:
        return map_to_type(CONVERT_NONE, VALUE_INT16);
    case TYPE_INT4:
        return map_to_type(CONVERT_NONE, VALUE_INT32);
    case TYPE_INT8:
    case TYPE_OID:
        return map_to_type(CONVERT_NONE, VALUE_INT64);
    case TYPE_FLOAT4:
        return map_to_type(CONVERT_FLOAT, VALUE_FLOAT);
    case TYPE_FLOAT8:
        return map_to_type(CONVERT_FLOAT, VALUE_DOUBLE);
    case TYPE_NUMERIC:
        return map_numeric(modes->decimal_mode, modifier >= 0);
    case TYPE_JSON:
    case TYPE_JSONB:
        return map_to_named_type(CONVERT_NONE, VALUE_STRING, DEBEZIUM_DATA_PACKAGE "Json");
    case TYPE_XML:
        return map_to_named_type(CONVERT_NONE, VALUE_STRING, DEBEZIUM_DATA_PACKAGE "Xml");
    case TYPE_UUID:
        return map_to_named_type(CONVERT_NONE, VALUE_STRING, DEBEZIUM_DATA_PACKAGE "Uuid");
    case TYPE_BYTEA:
        return map_to_type(CONVERT_BYTEA, modes->binary_mode == BINARY_MODE_BYTES ? VALUE_BYTES : VALUE_STRING);
    case TYPE_BIT:
    case TYPE_VARBIT:
        if (modifier == 1) return map_to_type(CONVERT_BOOLEAN, VALUE_BOOLEAN);
        return map_to_named_type(CONVERT_BITS, VALUE_BYTES, DEBEZIUM_DATA_PACKAGE "Bits");
    case TYPE_DATE:
        return map_date(modes->time_mode);
    case TYPE_TIME:
        return map_time(modes->time_mode, fits_milliseconds);
    case TYPE_TIMETZ:
        return map_to_named_type(CONVERT_ZONED_TIME, VALUE_STRING, DEBEZIUM_TIME_PACKAGE "ZonedTime");
    case TYPE_TIMESTAMP:
        return map_timestamp(modes->time_mode, fits_milliseconds);
    case TYPE_TIMESTAMPTZ:
        return map_to_named_type(CONVERT_ISO_STRING, VALUE_STRING, DEBEZIUM_TIME_PACKAGE "ZonedTimestamp");
    default:
        return map_to_named_type(CONVERT_NONE, VALUE_STRING,
                                 column->enum_labels ? DEBEZIUM_DATA_PACKAGE "Enum" : nullptr);
    }
}
