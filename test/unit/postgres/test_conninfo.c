#include "../../../src/postgres/conninfo.h"

#include "support/suite.h"

/* No case needs DNS: each removed entry has a hostaddr, or is a numeric address or a socket directory. */
static const struct removal_case {
    const char *name;
    struct host_list list;
    const char *host;
    const char *ip;
    const char *port;
    struct host_list expected; /* zeroed if no address is left */
} REMOVAL_CASES[] = {
    {.name = "the only host",
     .list = {.hosts = "127.0.0.1", .ports = "1"},
     .host = "127.0.0.1",
     .ip = "127.0.0.1",
     .port = "1"},
    {.name = "the default socket", .list = {.ports = "5432"}, .host = "/run/postgresql", .ip = "", .port = "5432"},
    {.name = "one port is shared by all hosts",
     .list = {.hosts = "127.0.0.1,b,c", .ports = "7"},
     .host = "127.0.0.1",
     .ip = "127.0.0.1",
     .port = "7",
     .expected = {.hosts = "b,c", .ips = ",", .ports = "7,7"}},
    {.name = "the port distinguishes entries of one host",
     .list = {.hosts = "127.0.0.1,127.0.0.1", .ports = "1,2"},
     .host = "127.0.0.1",
     .ip = "127.0.0.1",
     .port = "2",
     .expected = {.hosts = "127.0.0.1", .ips = "", .ports = "1"}},
    {.name = "an empty port becomes the default",
     .list = {.hosts = "/sockets,b", .ports = "1,"},
     .host = "/sockets",
     .ip = "",
     .port = "1",
     .expected = {.hosts = "b", .ips = "", .ports = "5432"}},
    {.name = "hostaddr identifies the entry",
     .list = {.hosts = "a,a", .ips = "127.0.0.1,127.0.0.2"},
     .host = "a",
     .ip = "127.0.0.1",
     .port = "",
     .expected = {.hosts = "a", .ips = "127.0.0.2", .ports = "5432"}},
    {.name = "a single entry without hostaddr is duplicated to override the configured hostaddr",
     .list = {.hosts = "a,b", .ips = "127.0.0.1,", .ports = "1"},
     .host = "a",
     .ip = "127.0.0.1",
     .port = "1",
     .expected = {.hosts = "b,b", .ips = ",", .ports = "1,1"}},
    {.name = "an address that is not listed ends the attempt",
     .list = {.hosts = "a,b", .ports = "1"},
     .host = "c",
     .ip = "127.0.0.1",
     .port = "1"},
};

static void check_removal(void **state) {
    const struct removal_case *test_case = *state;
    struct arena arena = {};
    struct host_list list = test_case->list;
    bool has_addresses = host_list_remove_address(&list, &arena, test_case->host, test_case->ip, test_case->port);
    assert_int_equal(has_addresses, test_case->expected.hosts != nullptr);
    if (has_addresses) {
        assert_string_equal(list.hosts, test_case->expected.hosts);
        assert_string_equal(list.ips, test_case->expected.ips);
        assert_string_equal(list.ports, test_case->expected.ports);
    }
    arena_free(&arena);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, REMOVAL_CASES, check_removal);
    return suite_run(&suite, "postgres/conninfo");
}
