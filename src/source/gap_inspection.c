#include "walrelay/source/gap_inspection.h"

#include "walrelay/checkpoint/gap_check.h"
#include "walrelay/checkpoint/kafka_store.h"
#include "walrelay/postgres/server.h"
#include "walrelay/postgres/slot.h"

struct inspection {
    const struct database_client *client;
    struct connection *connection; /* a replication connection */
    struct source_identity identity;
    struct slot_status slot;
    struct slot_status staging_slot;
    struct checkpoint checkpoint;
    struct buffer stored_state;
    struct source_state state;
    struct unsent_ranges unsent;
    struct gap_report report;
};

/* The slots are read first: a running relay may advance both, but its slot never passes an earlier checkpoint. */
static bool load_positions(struct inspection *inspection, const struct kafka_config *kafka, struct error *error) {
    const struct database_client *client = inspection->client;
    const struct capture_config *capture = client->config->capture;
    char staging_name[NAME_SIZE];
    slot_get_staging_name(client->slot_name, staging_name);
    if (!server_read_identity(inspection->connection, &inspection->identity, error)) return false;
    memcpy(inspection->identity.slot, client->slot_name, NAME_SIZE);
    if (!slot_query_status(inspection->connection, staging_name, &inspection->staging_slot, error)) return false;
    if (!slot_query_status(inspection->connection, client->slot_name, &inspection->slot, error)) return false;
    return kafka_store_load(kafka, &inspection->identity, capture->publication, capture->should_read_messages,
                            &inspection->checkpoint, &inspection->stored_state, error);
}

static bool compare_checkpoint(struct inspection *inspection, struct error *error) {
    const struct database_client *client = inspection->client;
    if (!source_state_decode(inspection->checkpoint.source_state, &inspection->state, &inspection->unsent, error))
        return false;
    bool is_staged = inspection->slot.state == SLOT_ABSENT && inspection->staging_slot.state == SLOT_HEALTHY &&
                     inspection->staging_slot.confirmed_lsn == inspection->checkpoint.position.commit_lsn;
    /* The next start runs the interrupted bootstrap again, from its beginning. */
    bool is_first_start = client->catalog.publication_state == PUBLICATION_UNFINISHED;
    if (is_first_start && !is_staged && inspection->slot.state == SLOT_ABSENT) return true;
    const struct slot_status *slot = is_staged ? &inspection->staging_slot : &inspection->slot;
    struct gap_check_input input = {
        .identity = &inspection->identity,
        .checkpoint = &inspection->checkpoint,
        .state = &inspection->state,
        .catalog = &client->catalog,
        .slot_state = slot->state,
        .slot_lsn = slot->confirmed_lsn,
        .verification = VERIFY_NEVER,
    };
    if (!gap_check_run(inspection->connection, &input, &inspection->report, error)) return false;
    if (!gap_exists(&inspection->report.gap)) return true;
    return gap_set_error(&inspection->report.gap, client->slot_name, &client->catalog, error);
}

bool gap_inspection_run(const struct database_client *client, const struct kafka_config *kafka, bool *has_checkpoint,
                        struct error *error) {
    *has_checkpoint = false;
    struct server_address address;
    connection_get_address(client->connection, &address);
    struct inspection inspection = {
        .client = client,
        .connection = connection_open_replication(client->config->connection, &address, nullptr, error),
    };
    if (!inspection.connection) return false;
    bool ok = load_positions(&inspection, kafka, error);
    *has_checkpoint = ok && checkpoint_exists(&inspection.checkpoint);
    if (*has_checkpoint) ok = compare_checkpoint(&inspection, error);
    buffer_free(&inspection.report.gap.causes);
    unsent_ranges_free(&inspection.unsent);
    source_state_free(&inspection.state);
    buffer_free(&inspection.stored_state);
    connection_close(inspection.connection);
    return ok;
}
