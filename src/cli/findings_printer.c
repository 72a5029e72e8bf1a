#include "walrelay/cli/findings_printer.h"

#include <jansson.h>
#include <stdio.h>

constexpr int SEVERITY_WIDTH = 8;
constexpr int CHECK_ID_WIDTH = 20;

static const char *const severity_names[SEVERITY_COUNT] = {
    [SEVERITY_OK] = "ok",
    [SEVERITY_WARNING] = "warning",
    [SEVERITY_PROBLEM] = "problem",
};

void findings_print_text(const struct findings *findings) {
    for (size_t i = 0; i < findings->count; i++) {
        const struct finding *finding = &findings->items[i];
        printf("%-*s %-*s %s\n", SEVERITY_WIDTH, severity_names[finding->severity], CHECK_ID_WIDTH, finding->check_id,
               finding->message);
        if (*finding->hint) printf("%*s %*s Fix: %s\n", SEVERITY_WIDTH, "", CHECK_ID_WIDTH, "", finding->hint);
    }
    size_t problem_count = findings->counts_by_severity[SEVERITY_PROBLEM];
    size_t warning_count = findings->counts_by_severity[SEVERITY_WARNING];
    printf("\n%zu problem%s, %zu warning%s\n", problem_count, problem_count == 1 ? "" : "s", warning_count,
           warning_count == 1 ? "" : "s");
}

static json_t *finding_to_json(const struct finding *finding) {
    json_t *object = json_object();
    json_object_set_new(object, "id", json_string(finding->check_id));
    json_object_set_new(object, "severity", json_string(severity_names[finding->severity]));
    json_object_set_new(object, "message", json_string(finding->message));
    json_object_set_new(object, "fix", *finding->hint ? json_string(finding->hint) : json_null());
    return object;
}

void findings_print_json(const struct findings *findings) {
    json_t *items = json_array();
    for (size_t i = 0; i < findings->count; i++) json_array_append_new(items, finding_to_json(&findings->items[i]));
    json_t *document = json_object();
    json_object_set_new(document, "problems", json_integer((json_int_t)findings->counts_by_severity[SEVERITY_PROBLEM]));
    json_object_set_new(document, "warnings", json_integer((json_int_t)findings->counts_by_severity[SEVERITY_WARNING]));
    json_object_set_new(document, "findings", items);
    json_dumpf(document, stdout, JSON_INDENT(2));
    putchar('\n');
    json_decref(document);
}
