/* Formats the health of a relay in Prometheus's text exposition format. No I/O. */
#pragma once

#include "walrelay/metrics/health.h"

#define PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Appends the body of /metrics. */
void prometheus_append_metrics(const struct health *health, struct buffer *output);
