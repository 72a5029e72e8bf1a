#include "conninfo.h"

#include <netdb.h>

#include "walrelay/base/strings.h"
#include "walrelay/postgres/connect.h"

#define DEFAULT_PORT "5432"

const char *conninfo_copy_value(struct arena *arena, const PQconninfoOption *options, const char *keyword) {
    for (const PQconninfoOption *option = options; option && option->keyword; option++)
        if (strcmp(option->keyword, keyword) == 0 && option->val && *option->val)
            return arena_copy_string(arena, option->val);
    return nullptr;
}

struct host_list_builder {
    struct buffer hosts;
    struct buffer ips;
    struct buffer ports;
    size_t count;
};

static void add_address(struct host_list_builder *builder, const char *host, const char *ip, const char *port) {
    const char *separator = builder->count > 0 ? "," : "";
    buffer_printf(&builder->hosts, "%s%s", separator, host);
    buffer_printf(&builder->ips, "%s%s", separator, ip);
    buffer_printf(&builder->ports, "%s%s", separator, port);
    builder->count++;
}

/* Adds each address of `host` except `excluded_ip`. */
static void add_other_addresses(struct host_list_builder *builder, const char *host, const char *excluded_ip,
                                const char *port) {
    struct addrinfo *addresses;
    if (getaddrinfo(host, nullptr, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses) != 0) return;
    for (const struct addrinfo *address = addresses; address; address = address->ai_next) {
        char ip[NI_MAXHOST];
        if (getnameinfo(address->ai_addr, address->ai_addrlen, ip, sizeof ip, nullptr, 0, NI_NUMERICHOST) != 0)
            continue;
        if (strcmp(ip, excluded_ip) != 0) add_address(builder, host, ip, port);
    }
    freeaddrinfo(addresses);
}

static size_t count_items(const char *list) {
    if (!list) return 0;
    size_t count = 1;
    for (const char *comma = strchr(list, ','); comma; comma = strchr(comma + 1, ',')) count++;
    return count;
}

/* Returns "" if `list` has no item at `index`. */
static const char *copy_item(struct arena *arena, const char *list, size_t index) {
    if (index >= count_items(list)) return "";
    for (size_t i = 0; i < index; i++) list += strcspn(list, ",") + 1;
    return arena_copy(arena, (struct slice){.ptr = list, .len = strcspn(list, ",")}).ptr;
}

static const char *get_port_or_default(const char *port) {
    return *port ? port : DEFAULT_PORT;
}

/* libpq ignores an empty value, and would use the list that `builder` replaces. Two equal entries prevent that, since
 * a list of two empty items is not an empty value. */
static void duplicate_entry_if_empty(struct host_list_builder *builder, const struct host_list *replaced_list,
                                     struct arena *arena) {
    if (builder->count != 1) return;
    const char *host = arena_copy_string(arena, buffer_get_string(&builder->hosts));
    const char *ip = arena_copy_string(arena, buffer_get_string(&builder->ips));
    const char *port = arena_copy_string(arena, buffer_get_string(&builder->ports));
    bool has_ignored_value = (!*host && replaced_list->hosts) || (!*ip && replaced_list->ips);
    if (has_ignored_value) add_address(builder, host, ip, port);
}

bool host_list_remove_address(struct host_list *list, struct arena *arena, const char *host, const char *ip,
                              const char *port) {
    struct host_list_builder remaining = {};
    bool is_found = false;
    bool has_shared_port = count_items(list->ports) == 1;
    size_t entry_count = max_u64(count_items(list->hosts), count_items(list->ips));
    for (size_t i = 0; i < entry_count; i++) {
        const char *entry_host = copy_item(arena, list->hosts, i);
        const char *entry_ip = copy_item(arena, list->ips, i);
        const char *entry_port = get_port_or_default(copy_item(arena, list->ports, has_shared_port ? 0 : i));
        bool has_same_address = *entry_ip ? strcmp(entry_ip, ip) == 0 : strcmp(entry_host, host) == 0;
        if (!has_same_address || strcmp(entry_port, get_port_or_default(port)) != 0) {
            add_address(&remaining, entry_host, entry_ip, entry_port);
            continue;
        }
        is_found = true;
        if (!*entry_ip && *ip) add_other_addresses(&remaining, entry_host, ip, entry_port);
    }
    duplicate_entry_if_empty(&remaining, list, arena);
    *list = (struct host_list){
        .hosts = arena_move_buffer(arena, &remaining.hosts),
        .ips = arena_move_buffer(arena, &remaining.ips),
        .ports = arena_move_buffer(arena, &remaining.ports),
    };
    return is_found && remaining.count > 0;
}

/* A URI whose password has an unencoded / or @ still parses, and parts of the password would then be logged as the
 * host, port or database. */
static bool has_misparsed_password(const char *database, const PQconninfoOption *options) {
    for (const PQconninfoOption *option = options; option->keyword; option++) {
        const char *value = option->val ? option->val : "";
        if (strcmp(option->keyword, "port") == 0 && value[strspn(value, "0123456789, ")]) return true;
        if (strcmp(option->keyword, "host") == 0 && *value != '/' && *value && strchr(value + 1, '@')) return true;
    }
    const char *authority = string_starts_with(database, "postgres") ? strstr(database, "://") : nullptr;
    const char *path = authority ? strchr(authority + strlen("://"), '/') : nullptr;
    return path && memchr(path, '@', strcspn(path, "?"));
}

bool connection_string_validate(const char *database, struct error *error) {
    if (!database) return true;
    bool is_database_name = !strchr(database, '=') && !strstr(database, "://");
    if (is_database_name) return true;
    /* libpq's own message is not shown, because it quotes the string, which may contain a password. */
    PQconninfoOption *options = PQconninfoParse(database, nullptr);
    bool is_valid = options && !has_misparsed_password(database, options);
    PQconninfoFree(options);
    if (is_valid) return true;
    error_set(error, ERROR_USAGE, "--database is neither a valid URI nor key=value pairs that libpq accepts");
    return error_set_hint(error,
                          "Write postgresql://user:password@host:5432/name, with any of @ : / ? %% and spaces in the "
                          "password percent-encoded, or \"host=... user=... dbname=...\".");
}
