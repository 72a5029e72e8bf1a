#include "walrelay/record/envelope/logical_message.h"

#include <inttypes.h>

#include "walrelay/record/codec/json_parser.h"

/* PostgreSQL's limit on the columns of a table. */
static constexpr uint32_t MAX_MESSAGE_MEMBERS = 1600;

static bool is_prefix_selected(const struct logical_message_config *config, struct slice prefix) {
    if (!config->prefixes.count) return name_filter_matches(&config->prefix_filter, prefix);
    for (size_t i = 0; i < config->prefixes.count; i++)
        if (slice_equals(slice_from_string(config->prefixes.items[i]), prefix)) return true;
    return false;
}

/* Returns a null slice if the relation has no column called `name`. */
static struct slice get_column_text(const struct change *change, const char *name) {
    int column = relation_find_column(change->relation, name);
    return column >= 0 ? change->after.values[column] : (struct slice){};
}

static bool parse_content(struct message_decoder *decoder, struct slice content, struct arena *arena,
                          struct value *object, struct error *error) {
    enum json_parse_result result = json_parse_object(arena, bytea_decode(content, &decoder->content), false, object);
    if (result != JSON_PARSED) return json_set_parse_error(result, "the message content", error);
    if (object->members.count <= MAX_MESSAGE_MEMBERS) return true;
    return error_set(error, ERROR_UNDELIVERABLE, "the message content has more than %" PRIu32 " members",
                     MAX_MESSAGE_MEMBERS);
}

static bool has_same_column_names(const struct relation *relation, const struct member_list *members) {
    if (!relation || relation->column_count != members->count) return false;
    for (uint32_t i = 0; i < members->count; i++)
        if (!slice_equals(slice_from_string(relation->columns[i].name), members->entries[i].name)) return false;
    return true;
}

static void update_relation(struct message_decoder *decoder, const struct relation *message_relation,
                            const struct member_list *members, struct arena *arena) {
    if (has_same_column_names(decoder->relation, members)) return;
    relation_release(decoder->relation);
    decoder->relation = relation_create(message_relation->schema, message_relation->name);
    for (uint32_t i = 0; i < members->count; i++)
        relation_add_column(decoder->relation, arena_copy(arena, members->entries[i].name).ptr, TYPE_TEXT);
}

enum message_result message_decoder_decode(struct message_decoder *decoder, const struct logical_message_config *config,
                                           const struct change *change, bool is_typed, struct arena *arena,
                                           struct change_fields *fields, struct error *error) {
    struct slice prefix = get_column_text(change, MESSAGE_PREFIX_COLUMN);
    struct slice content = get_column_text(change, MESSAGE_CONTENT_COLUMN);
    if (!prefix.ptr || !content.ptr) {
        error_set(error, ERROR_UNDELIVERABLE, "the message has no prefix or no content");
        return MESSAGE_INVALID;
    }
    if (!is_prefix_selected(config, prefix)) return MESSAGE_IGNORED;
    struct value object;
    if (!parse_content(decoder, content, arena, &object, error)) return MESSAGE_INVALID;

    /* A message without a schema is undeliverable, but its members are still decoded, to find its id and key. */
    const struct schema *schema =
        is_typed ? schema_infer_from_json(arena, &object, nullptr, &config->expansion) : nullptr;
    const struct member_list *members = schema ? &schema->fields : &object.members;
    struct slice *texts = ARENA_NEW(arena, struct slice, members->count);
    struct datum *typed_members = ARENA_NEW(arena, struct datum, members->count);
    for (uint32_t i = 0; i < members->count; i++) {
        const struct value *value = value_get_member(&object, members->entries[i].name, i);
        texts[i] = value->text;
        if (schema) typed_members[i] = (struct datum){.schema = members->entries[i].item, .value = *value};
    }
    update_relation(decoder, change->relation, members, arena);
    *fields = (struct change_fields){.relation = decoder->relation, .texts = texts, .message_members = typed_members};
    if (schema || !is_typed) return MESSAGE_DECODED;

    error_set(error, ERROR_UNDELIVERABLE,
              "no schema can be inferred for the message content: it has an array of mixed types, an empty member name "
              "or an integer outside the 64-bit range");
    return MESSAGE_WITHOUT_SCHEMA;
}

void message_decoder_free(struct message_decoder *decoder) {
    relation_release(decoder->relation);
    buffer_free(&decoder->content);
    *decoder = (struct message_decoder){};
}
