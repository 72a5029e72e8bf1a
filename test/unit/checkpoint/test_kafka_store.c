#include "walrelay/checkpoint/kafka_store.h"

#include "support/suite.h"

/* These names exist in users' clusters, and must not change. */
static void test_name_formats([[maybe_unused]] void **state) {
    struct source_identity identity = {.system_id = 7, .database = "shop", .slot = "walrelay_shop"};
    struct checkpoint_names names = kafka_store_get_names(&identity);
    assert_string_equal(names.topic, "walrelay.position.7.walrelay_shop");
    assert_string_equal(names.transactional_id, "walrelay.7.shop.walrelay_shop");
}

static void test_longest_names_are_not_truncated([[maybe_unused]] void **state) {
    struct source_identity identity = {.system_id = UINT64_MAX};
    memset(identity.database, 'd', NAME_SIZE - 1);
    memset(identity.slot, 's', NAME_SIZE - 1);
    struct checkpoint_names names = kafka_store_get_names(&identity);
    assert_int_equal(strlen(names.topic), strlen("walrelay.position.18446744073709551615.") + strlen(identity.slot));
    assert_int_equal(strlen(names.transactional_id),
                     strlen("walrelay.18446744073709551615..") + strlen(identity.database) + strlen(identity.slot));
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD(&suite, test_name_formats);
    SUITE_ADD(&suite, test_longest_names_are_not_truncated);
    return suite_run(&suite, "kafka_store");
}
