#include "walrelay/kafka/offsets.h"

#include "consumer_internal.h"
#include "error_mapping.h"

constexpr int GROUP_REQUEST_TIMEOUT_MS = 4'000;

/* Adds the partitions of `response` that have a committed offset to `committed`. `response` is nullptr after a timeout.
 */
static rd_kafka_resp_err_t copy_committed_offsets(rd_kafka_event_t *response,
                                                  rd_kafka_topic_partition_list_t *committed) {
    if (!response) return RD_KAFKA_RESP_ERR__TIMED_OUT;
    if (rd_kafka_event_error(response)) return rd_kafka_event_error(response);
    size_t group_count;
    const rd_kafka_group_result_t **groups = rd_kafka_ListConsumerGroupOffsets_result_groups(
        rd_kafka_event_ListConsumerGroupOffsets_result(response), &group_count);
    rd_kafka_resp_err_t code = rd_kafka_error_code(rd_kafka_group_result_error(groups[0]));
    if (code) return code;

    const rd_kafka_topic_partition_list_t *partitions = rd_kafka_group_result_partitions(groups[0]);
    for (int i = 0; partitions && i < partitions->cnt; i++) {
        const rd_kafka_topic_partition_t *partition = &partitions->elems[i];
        if (partition->err || partition->offset < 0) continue;
        rd_kafka_topic_partition_list_add(committed, partition->topic, partition->partition)->offset =
            partition->offset;
    }
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static rd_kafka_resp_err_t request_committed_offsets(rd_kafka_t *client, const char *group,
                                                     rd_kafka_topic_partition_list_t *committed) {
    rd_kafka_ListConsumerGroupOffsets_t *request = rd_kafka_ListConsumerGroupOffsets_new(group, nullptr);
    rd_kafka_AdminOptions_t *options = rd_kafka_AdminOptions_new(client, RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS);
    rd_kafka_AdminOptions_set_request_timeout(options, GROUP_REQUEST_TIMEOUT_MS, nullptr, 0);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(client);
    rd_kafka_ListConsumerGroupOffsets(client, &request, 1, options, queue);
    rd_kafka_event_t *response = rd_kafka_queue_poll(queue, 2 * GROUP_REQUEST_TIMEOUT_MS);
    rd_kafka_resp_err_t code = copy_committed_offsets(response, committed);
    rd_kafka_event_destroy(response);
    rd_kafka_queue_destroy(queue);
    rd_kafka_AdminOptions_destroy(options);
    rd_kafka_ListConsumerGroupOffsets_destroy(request);
    return code;
}

/* Returns every partition for which `group` has committed an offset, or nullptr on failure. The caller destroys the
 * list. */
static rd_kafka_topic_partition_list_t *fetch_committed_offsets(struct kafka_consumer *consumer, const char *group,
                                                                struct error *error) {
    rd_kafka_topic_partition_list_t *committed = rd_kafka_topic_partition_list_new(0);
    rd_kafka_resp_err_t code = request_committed_offsets(consumer->client.handle, group, committed);
    if (!code) return committed;

    rd_kafka_topic_partition_list_destroy(committed);
    kafka_set_client_error(error, code, rd_kafka_err2str(code));
    if (code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED)
        error_set_hint(error, "Grant walrelay's Kafka user Describe on the group and on its topics.");
    error_add_context(error, "cannot read the offsets of group \"%s\"", group);
    return nullptr;
}

bool offsets_read_committed(struct kafka_consumer *consumer, const char *group, const char *topic, int32_t partition,
                            int64_t *offset, struct error *error) {
    rd_kafka_topic_partition_list_t *committed = fetch_committed_offsets(consumer, group, error);
    if (!committed) return false;
    const rd_kafka_topic_partition_t *entry = rd_kafka_topic_partition_list_find(committed, topic, partition);
    *offset = entry ? entry->offset : -1;
    rd_kafka_topic_partition_list_destroy(committed);
    return true;
}

/* Both lists have the same partitions in the same order. */
static uint64_t sum_lag(const rd_kafka_topic_partition_list_t *committed, const rd_kafka_topic_partition_list_t *ends) {
    uint64_t record_count = 0;
    for (int i = 0; i < committed->cnt; i++)
        if (ends->elems[i].offset > committed->elems[i].offset)
            record_count += (uint64_t)(ends->elems[i].offset - committed->elems[i].offset);
    return record_count;
}

bool offsets_read_group_lag(struct kafka_consumer *consumer, const char *group, struct group_lag *lag,
                            struct error *error) {
    rd_kafka_topic_partition_list_t *committed = fetch_committed_offsets(consumer, group, error);
    if (!committed) return false;
    rd_kafka_topic_partition_list_t *ends = rd_kafka_topic_partition_list_copy(committed);
    rd_kafka_resp_err_t code = kafka_client_list_offsets(&consumer->client, ends, RD_KAFKA_OFFSET_END);
    *lag = (struct group_lag){
        .is_known = !code && committed->cnt > 0,
        .record_count = code ? 0 : sum_lag(committed, ends),
        .partition_count = (uint64_t)committed->cnt,
    };
    rd_kafka_topic_partition_list_destroy(ends);
    rd_kafka_topic_partition_list_destroy(committed);
    if (!code) return true;

    kafka_set_client_error(error, code, rd_kafka_err2str(code));
    return error_add_context(error, "cannot read the end offsets of the partitions of group \"%s\"", group);
}
