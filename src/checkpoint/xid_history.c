#include "walrelay/checkpoint/xid_history.h"

/* Removes the watermark whose neighbours are closest to each other, relative to their age. */
static void remove_least_useful(struct xid_history *history, int64_t now_us) {
    struct xid_watermark *watermarks = history->watermarks;
    size_t best_index = 1;
    double best_ratio = 0;
    for (size_t i = 1; i < history->count; i++) {
        double next_time_us = (double)(i + 1 < history->count ? watermarks[i + 1].time_us : now_us);
        double age_us = (double)now_us - (double)watermarks[i].time_us;
        double ratio = (next_time_us - (double)watermarks[i - 1].time_us) / (age_us > 1 ? age_us : 1);
        if (i > 1 && ratio >= best_ratio) continue;
        best_index = i;
        best_ratio = ratio;
    }
    history->count--;
    memmove(&watermarks[best_index], &watermarks[best_index + 1], (history->count - best_index) * sizeof *watermarks);
}

void xid_history_add(struct xid_history *history, struct xid_watermark watermark) {
    if (watermark.xid == 0) return;
    /* A restore reuses transaction ids, which invalidates the watermarks above the new one. */
    while (xid_history_get_newest(history).xid > watermark.xid) history->count--;
    if (xid_history_get_newest(history).xid == watermark.xid) return;
    if (history->count == MAX_WATERMARKS) remove_least_useful(history, watermark.time_us);
    history->watermarks[history->count++] = watermark;
}

void xid_history_truncate(struct xid_history *history, uint64_t lsn) {
    while (history->count > 0 && xid_history_get_newest(history).lsn > lsn) history->count--;
}

struct xid_watermark xid_history_get_newest(const struct xid_history *history) {
    return history->count > 0 ? history->watermarks[history->count - 1] : (struct xid_watermark){};
}
