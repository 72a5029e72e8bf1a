/* `walrelay sql`: prints the script with which an administrator prepares the database. */
#include <stdio.h>

#include "walrelay/cli/commands.h"
#include "walrelay/config/validation.h"
#include "walrelay/outbox/setup_script.h"

enum exit_code cmd_sql(const struct program_config *config) {
    struct error error;
    if (!pipeline_config_validate(&config->pipeline, false, &error)) return exit_code_report_usage_error(&error);

    struct setup_script_config script_config = {
        .capture = &config->pipeline.capture,
        .mark = &config->pipeline.marks,
        .retention = &config->pipeline.retention,
        .dead_letter = &config->pipeline.dead_letter,
        .role = config->command.sql.role,
        .is_partitioned = config->command.sql.is_partitioned,
        .shard_count = config->command.sql.shard_count,
    };
    struct buffer script = {};
    bool ok = setup_script_write(&script_config, &script, &error);
    if (ok) fputs(buffer_get_string(&script), stdout);
    buffer_free(&script);
    return ok ? EXIT_CODE_SUCCESS : exit_code_report_usage_error(&error);
}
