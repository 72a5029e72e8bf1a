/* Formats a pipeline_config as "name: value" lines, so that tests can compare configurations as text. */
#pragma once

#include "walrelay/config/pipeline_config.h"

/* A member that is unset or zero has no line. A filter, a regular expression or a transform appears as its effect on
 * fixed sample input. */
void config_dump_append(struct buffer *output, const struct pipeline_config *config);
