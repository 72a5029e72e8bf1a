#include "fixtures.h"

#include <stdlib.h>

struct relation *fixture_create_relation(const char *column_names) {
    struct relation *relation = relation_create("public", "outbox");
    char *names = memory_copy_string(column_names);
    for (char *remaining = names; remaining;) {
        char *name = strsep(&remaining, " ");
        char *suffix = strstr(name, ":bytea");
        if (suffix) *suffix = '\0';
        relation_add_column(relation, name, suffix ? TYPE_BYTEA : TYPE_TEXT);
    }
    free(names);
    return relation;
}

static enum poll_result process_change(void *, const struct change *change, struct record_list *records,
                                       struct error *) {
    records->event_id = change->after.values[0];
    *record_list_append(records) = (struct record){.topic = slice_from_string("topic"), .value = records->event_id};
    return POLL_DONE;
}

struct event *fixture_create_event(struct position position, const char *id) {
    static const struct processor_ops ops = {.process_change = process_change};
    struct slice value = slice_from_string(id);
    struct relation *relation = fixture_create_relation("id");
    struct change change = {.position = position, .relation = relation, .after = {.values = &value}};
    if (position.row_sequence > 0)
        change = change_from_table_row(ORIGIN_SNAPSHOT, relation, &value, position.row_sequence);
    struct event *event = event_create(&change, &(struct processor){.ops = &ops});
    relation_release(relation);
    return event;
}

uint64_t fixture_next_random(uint64_t *state, uint64_t limit) {
    /* The linear congruential generator of Knuth's MMIX. */
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (*state >> 33) % limit;
}
