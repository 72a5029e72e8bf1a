/* uthash and utarray, configured to abort when an allocation fails, as memory_allocate does. By default they call
 * exit. Include this header instead of theirs. */
#pragma once

#include <stdlib.h>

#define uthash_fatal(message) abort()
#define utarray_oom() abort()

#include <utarray.h>
#include <uthash.h>
