#include "walrelay/model/change.h"

struct change change_from_dead_letter(const struct relation *relation, const struct slice *values,
                                      struct stored_position position) {
    if (position.commit_lsn == 0) return change_from_table_row(ORIGIN_SNAPSHOT, relation, values, position.ordinal);
    return (struct change){
        .operation = relation_is_logical_message(relation) ? CHANGE_MESSAGE : CHANGE_INSERT,
        .origin = ORIGIN_WAL,
        .position = position_from_stored(position),
        .relation = relation,
        .after = {.values = values},
    };
}
