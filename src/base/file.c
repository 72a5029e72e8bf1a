#include "walrelay/base/file.h"

#include <errno.h>
#include <stdio.h>

#include "walrelay/base/buffer.h"
#include "walrelay/base/strings.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static void set_read_error(const char *path, struct error *error) {
    error_set(error, ERROR_USAGE, "cannot read %s: %s", path, strerror(errno));
    error_set_hint(error, "Check the path and its permissions.");
}

struct slice file_read(struct arena *arena, const char *path, struct error *error) {
    struct slice contents = {};
    FILE *file = fopen(path, "rbe");
    if (!file) {
        set_read_error(path, error);
        return contents;
    }
    struct buffer bytes = {};
    size_t length = fread(buffer_extend(&bytes, MAX_FILE_BYTES + 1), 1, MAX_FILE_BYTES + 1, file);
    if (ferror(file)) {
        set_read_error(path, error);
    } else if (length > MAX_FILE_BYTES) {
        error_set(error, ERROR_USAGE, "%s is larger than 1 MB", path);
        error_set_hint(error, "Check the path: a configuration file is usually a few kilobytes.");
    } else {
        contents = arena_copy(arena, (struct slice){.ptr = bytes.data, .len = length});
    }
    fclose(file);
    buffer_free(&bytes);
    return contents;
}

char *file_read_text(struct arena *arena, const char *path, struct error *error) {
    struct slice contents = file_read(arena, path, error);
    if (!contents.ptr) return nullptr;
    if (strlen(contents.ptr) != contents.len) {
        error_set(error, ERROR_USAGE, "%s has NUL bytes, so it is in UTF-16 or not text", path);
        error_set_hint(error, "Save it as UTF-8.");
        return nullptr;
    }
    char *text = (char *)contents.ptr;
    return string_starts_with(text, BYTE_ORDER_MARK) ? text + strlen(BYTE_ORDER_MARK) : text;
}

const char *file_read_secret(struct arena *arena, const char *path, struct error *error) {
    const char *text = file_read_text(arena, path, error);
    if (!text) return nullptr;
    struct slice secret = slice_trim(slice_from_string(text));
    if (secret.len == 0) {
        error_set(error, ERROR_USAGE, "%s is empty", path);
        error_set_hint(error, "Write the secret to that file.");
        return nullptr;
    }
    return arena_copy(arena, secret).ptr;
}
