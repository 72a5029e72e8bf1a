/* `sim COUNT [FIRST]` runs COUNT seeds from FIRST on. A run of one seed prints a trace. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../unit/support/suite.h"
#include "scenario.h"

constexpr unsigned MAX_REPORTED_FAILURES = 10;
constexpr uint64_t MIN_SEEDS_FOR_FULL_COVERAGE = 2000;

struct seed_range {
    uint64_t first_seed;
    uint64_t seed_count;
    uint64_t coverage[COVERAGE_POINT_COUNT];
};

/* Formatted before each seed, for when an assertion or a sanitizer ends the process. */
static char crash_message[64];

static void report_crash(int signal_number) {
    (void)!write(STDERR_FILENO, crash_message, strlen(crash_message));
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

static void test_invariants_hold_for_every_seed(void **state) {
    struct seed_range *range = *state;
    struct simulation *simulation = memory_allocate(1, sizeof *simulation);
    signal(SIGABRT, report_crash);
    signal(SIGSEGV, report_crash);
    unsigned failure_count = 0;
    for (uint64_t i = 0; i < range->seed_count && failure_count < MAX_REPORTED_FAILURES; i++) {
        uint64_t seed = range->first_seed + i;
        snprintf(crash_message, sizeof crash_message, "seed %" PRIu64 ": crashed\n", seed);
        scenario_run(simulation, seed, range->seed_count == 1);
        for (size_t point = 0; point < COVERAGE_POINT_COUNT; point++)
            range->coverage[point] += simulation->coverage[point];
        if (!simulation->violation[0]) continue;
        fprintf(stderr, "seed %" PRIu64 ": %s\n", seed, simulation->violation);
        failure_count++;
    }
    free(simulation);
    if (failure_count > 0) fail_msg("%s", "an invariant was violated; `make sim SEED=N` prints the trace of seed N");
}

static void test_seeds_reach_every_coverage_point(void **state) {
    const struct seed_range *range = *state;
    for (enum coverage_point point = 0; point < COVERAGE_POINT_COUNT; point++)
        if (range->coverage[point] == 0) fail_msg("no seed reached %s", coverage_point_get_name(point));
}

static bool parse_positive_number(const char *text, uint64_t *number) {
    char *end;
    *number = strtoull(text, &end, 10);
    return *number > 0 && *end == '\0';
}

static bool parse_arguments(int argc, char **argv, struct seed_range *range) {
    if (argc < 2 || argc > 3) return false;
    if (!parse_positive_number(argv[1], &range->seed_count)) return false;
    return argc == 2 || parse_positive_number(argv[2], &range->first_seed);
}

int main(int argc, char **argv) {
    struct seed_range range = {.first_seed = 1};
    if (!parse_arguments(argc, argv, &range)) {
        fputs("usage: sim COUNT [FIRST]\n", stderr);
        return EXIT_FAILURE;
    }
    struct suite suite = {};
    suite_add(&suite, "the invariants hold for every seed", test_invariants_hold_for_every_seed, &range);
    if (range.seed_count >= MIN_SEEDS_FOR_FULL_COVERAGE)
        suite_add(&suite, "the seeds reach every coverage point", test_seeds_reach_every_coverage_point, &range);
    return suite_run(&suite, "simulator");
}
