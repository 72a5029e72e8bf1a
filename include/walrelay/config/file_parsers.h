/* The parsers of configuration files, one for each syntax.
 *
 * Each adds the keys of `text` to `properties`, in that object's arena. A failure is an ERROR_USAGE that names the path
 * and line, and never quotes a value, which may be a password. No I/O; any thread. */
#pragma once

#include "walrelay/base/properties.h"

constexpr int MAX_FILE_NESTING_DEPTH = 16;

enum file_syntax { FILE_SYNTAX_JSON, FILE_SYNTAX_YAML, FILE_SYNTAX_PROPERTIES };

/* Selects the syntax from the extension of `path` and from `text`. */
[[nodiscard]] enum file_syntax file_syntax_detect(const char *path, const char *text);
/* After a syntax error: when `text` contains a character that copying from a web page introduces, replaces the hint of
 * `error` with one that names the character and its line. */
void file_syntax_add_paste_hint(const char *text, struct error *error);

/* Parses a connector as JSON: flat, or wrapped in "name" and "config". Overwrites comments and trailing commas in
 * `text` with spaces. */
[[nodiscard]] bool file_parse_json(struct properties *properties, char *text, struct error *error);
/* Parses the one Strimzi KafkaConnector among the YAML documents of `text`. */
[[nodiscard]] bool file_parse_yaml(struct properties *properties, const char *text, struct error *error);
/* Parses Java's properties format, in UTF-8 or Latin-1. */
[[nodiscard]] bool file_parse_properties(struct properties *properties, const char *text, struct error *error);
/* Renames Debezium Server's keys to those of a Kafka Connect connector. Leaves any other `properties` unchanged. */
[[nodiscard]] bool file_translate_debezium_server(struct properties *properties, struct error *error);
