#include "simulation.h"

#include <stdarg.h>
#include <stdio.h>

void simulation_print_trace(const struct simulation *simulation, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    printf("%7" PRIu64 " %c ", simulation->now_ms, simulation->process_label);
    vprintf(format, arguments);
    putchar('\n');
    fflush(stdout);
    va_end(arguments);
}

void simulation_report_violation(struct simulation *simulation, const char *format, ...) {
    if (simulation->violation[0]) return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(simulation->violation, sizeof simulation->violation, format, arguments);
    va_end(arguments);
    TRACE(simulation, "%s", simulation->violation);
}

const char *coverage_point_get_name(enum coverage_point point) {
#define COVERAGE_NAME(name) #name,
    static const char *const names[] = {COVERAGE_POINTS(COVERAGE_NAME)};
    return names[point];
}

void simulation_record_coverage(struct simulation *simulation, enum coverage_point point, uint64_t detail) {
    simulation->coverage[point]++;
    TRACE(simulation, "%s %" PRIu64, coverage_point_get_name(point), detail);
}

enum poll_result fail_operation(struct error *error, enum error_kind kind, const char *message) {
    error_clear(error);
    error->kind = kind;
    memcpy(error->message, message, strlen(message) + 1);
    return POLL_FAILED;
}
