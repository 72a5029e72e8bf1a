#include "walrelay/cli/record_printer.h"

#include <inttypes.h>
#include <stdio.h>

#include "walrelay/cli/output.h"

void record_print_json(const struct record *record, int32_t partition) {
    json_t *headers = json_array();
    for (size_t i = 0; i < record->header_count; i++) {
        json_t *header = json_object();
        json_object_set_new(header, "name", output_bytes_to_json(slice_from_string(record->headers[i].name)));
        json_object_set_new(header, "value", output_bytes_to_json(record->headers[i].value));
        json_array_append_new(headers, header);
    }
    json_t *document = json_object();
    json_object_set_new(document, "topic", output_bytes_to_json(record->topic));
    json_object_set_new(document, "partition", partition < 0 ? json_null() : json_integer(partition));
    json_object_set_new(document, "key", output_bytes_to_json(record->key));
    json_object_set_new(document, "headers", headers);
    json_object_set_new(document, "value", output_bytes_to_json(record->value));
    if (record->timestamp_ms) json_object_set_new(document, "timestamp_ms", json_integer(record->timestamp_ms));
    output_print_json(document);
}

void record_print_text(const struct record *record, int32_t partition) {
    struct buffer line = {};
    output_append_bytes(&line, record->topic);
    if (partition < 0)
        buffer_append_string(&line, "\t-\t");
    else
        buffer_printf(&line, "\t%" PRId32 "\t", partition);
    output_append_bytes(&line, record->key);
    buffer_append_char(&line, '\t');
    for (size_t i = 0; i < record->header_count; i++) {
        if (i > 0) buffer_append_char(&line, ',');
        output_append_bytes(&line, slice_from_string(record->headers[i].name));
        buffer_append_char(&line, '=');
        output_append_bytes(&line, record->headers[i].value);
    }
    buffer_append_char(&line, '\t');
    output_append_bytes(&line, record->value);
    puts(buffer_get_string(&line));
    buffer_free(&line);
}
