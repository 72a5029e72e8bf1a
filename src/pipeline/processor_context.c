#include "walrelay/pipeline/processor_context.h"

#include "walrelay/base/log.h"
#include "walrelay/record/processor.h"
#include "walrelay/registry/cache.h"

static void log_warning(const char *message) {
    log_message(LOG_LEVEL_WARNING, "%s", message);
}

void processor_context_init(struct processor_context *context, const struct pipeline_config *config,
                            struct worker_group *workers) {
    context->registry_cache = registry_cache_create(workers, &config->registry, &config->retry);
    struct record_processor_dependencies dependencies = {
        .schema_provider = registry_cache_get_provider(context->registry_cache),
        .log_warning = log_warning,
    };
    context->record_processor = record_processor_create(&config->record, dependencies);
    context->processor = record_processor_get_interface(context->record_processor);
}

void processor_context_free(struct processor_context *context) {
    record_processor_destroy(context->record_processor);
    registry_cache_destroy(context->registry_cache);
    *context = (struct processor_context){};
}
