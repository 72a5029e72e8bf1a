/* Generates the key tables of docs/debezium-keys.md from the key definitions. Any thread. */
#pragma once

#include "walrelay/base/buffer.h"

/* Appends one Markdown section for each group of connector keys, and for each transform, predicate and converter. */
void key_reference_append_markdown(struct buffer *markdown);
