/* The results of `check`. The caller owns the struct. No I/O; one thread at a time. */
#pragma once

#include "walrelay/base/arena.h"
#include "walrelay/base/error.h"

enum severity { SEVERITY_OK, SEVERITY_WARNING, SEVERITY_PROBLEM, SEVERITY_COUNT };

/* `message` and `hint` are valid UTF-8 without control characters. */
struct finding {
    const char *check_id; /* users' scripts match on it, so it must never change */
    enum severity severity;
    const char *message;
    const char *hint; /* empty when there is none */
};

/* A zero-initialised list is empty. */
struct findings {
    struct arena arena; /* owns the messages and hints */
    struct finding *items;
    size_t count;
    size_t counts_by_severity[SEVERITY_COUNT];
};

/* Appends a finding with copies of `message` and `hint`. `check_id` must be a string literal. */
void findings_add(struct findings *findings, const char *check_id, enum severity severity, const char *message,
                  const char *hint);
/* Frees the contents of `findings`. */
void findings_free(struct findings *findings);
