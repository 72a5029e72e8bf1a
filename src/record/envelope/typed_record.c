#include "walrelay/record/envelope/typed_record.h"

static constexpr size_t INITIAL_HEADER_CAPACITY = 4;

void typed_record_add_header(struct typed_record *record, const char *name, struct datum datum) {
    if (record->header_count == record->header_capacity) {
        record->header_capacity = max_u64(INITIAL_HEADER_CAPACITY, 2 * record->header_capacity);
        struct typed_header *headers = ARENA_NEW(record->arena, struct typed_header, record->header_capacity);
        if (record->header_count) memcpy(headers, record->headers, record->header_count * sizeof *headers);
        record->headers = headers;
    }
    record->headers[record->header_count++] = (struct typed_header){.name = name, .datum = datum};
}

const struct typed_header *typed_record_find_header(const struct typed_record *record, const char *name) {
    for (size_t i = record->header_count; i > 0; i--)
        if (strcmp(record->headers[i - 1].name, name) == 0) return &record->headers[i - 1];
    return nullptr;
}
