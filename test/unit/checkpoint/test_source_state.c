/* Tests the JSON of the source state. The valid texts are stored in users' clusters, and must stay readable. */
#include "support/suite.h"
#include "walrelay/checkpoint/source_state.h"

#define PUBLICATION "{\"publication\":[16390,741,90210,0],"
#define TABLES "\"tables\":[{\"name\":\"public.\\\"é\\\"\",\"oid\":16385,\"entries\":[[16385,741]]}],"
#define DELIVERED "\"delivered\":[[752,22950720,1799409600000000],[4294967396,22950800,1799409601000000]],"
#define UNSENT "\"unsent\":[]"
#define RECOVERY_FIELDS "\"max_age_ms\":0,\"min_xid\":752,\"min_time_us\":5,\"watermark\":[760,22950900,9]"

struct json_case {
    const char *name;
    const char *json;
};

static const struct json_case valid_cases[] = {
    {"streaming", PUBLICATION TABLES DELIVERED UNSENT "}"},
    {"unfinished recovery", PUBLICATION
     "\"tables\":[{\"name\":\"t\",\"oid\":1,\"entries\":[],\"restricted\":true,\"send_all\":true}]," DELIVERED UNSENT
     ",\"snapshot\":{\"kind\":\"recovery\"," RECOVERY_FIELDS ",\"token\":{\"rows\":3}},\"recovered_lsn\":7}"},
};

static const struct json_case invalid_cases[] = {
    {"not JSON", "{"},
    {"no publication", "{" TABLES DELIVERED UNSENT "}"},
    {"no tables", PUBLICATION DELIVERED UNSENT "}"},
    {"oid above 32 bits",
     PUBLICATION "\"tables\":[{\"name\":\"t\",\"oid\":4294967296,\"entries\":[]}]," DELIVERED UNSENT "}"},
    {"negative xid", PUBLICATION TABLES "\"delivered\":[[-1,1,1]]," UNSENT "}"},
    {"unknown snapshot kind",
     PUBLICATION TABLES DELIVERED UNSENT ",\"snapshot\":{\"kind\":\"later\"," RECOVERY_FIELDS "}}"},
    {"snapshot without its filter", PUBLICATION TABLES DELIVERED UNSENT ",\"snapshot\":{\"kind\":\"backfill\"}}"},
};

static void check_round_trip(void **state) {
    const struct json_case *test_case = *state;
    struct source_state source_state = {};
    struct unsent_ranges unsent = {};
    struct error error;
    assert_true(source_state_decode(slice_from_string(test_case->json), &source_state, &unsent, &error));
    struct buffer json = {};
    source_state_encode(&source_state, &unsent, &json);
    assert_string_equal(buffer_get_string(&json), test_case->json);
    buffer_free(&json);
    unsent_ranges_free(&unsent);
    source_state_free(&source_state);
}

static void check_rejection(void **state) {
    const struct json_case *test_case = *state;
    struct source_state source_state = {};
    struct unsent_ranges unsent = {};
    struct error error;
    assert_false(source_state_decode(slice_from_string(test_case->json), &source_state, &unsent, &error));
    assert_error(
        &error, ERROR_ACTION_REQUIRED,
        "the source state in the checkpoint is corrupt, or in the format of a later release",
        "Run that release, or replace the checkpoint with `walrelay slot recover`, which then sends every row.");
    assert_int_equal(source_state.tables.table_count, 0);
    assert_int_equal(source_state.delivered.count, 0);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, valid_cases, check_round_trip);
    SUITE_ADD_TABLE(&suite, invalid_cases, check_rejection);
    return suite_run(&suite, "source_state");
}
