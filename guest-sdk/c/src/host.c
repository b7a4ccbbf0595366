// Errors, the log, options and files.

#include <stdarg.h>

#include "internal.h"

tc_result tc_error(const char *format, ...) {
    char *message = tc_alloc(MESSAGE_BYTES, 1);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, MESSAGE_BYTES, format, arguments);
    va_end(arguments);
    return message;
}

void tc_log(const char *text) {
    tc_flush_log();
    tc_mark mark = tc_set_mark();
    size_t length = strlen(text);
    char *repaired = memcpy(tc_alloc(length, 1), text, length);
    tc_repair_text(repaired, length);
    wit_log_write(&(wit_string_t){(uint8_t *)repaired, length});
    tc_release(mark);
}

bool tc_option_bool(const char *name) { return wit_options_get_bool(TEXT(name)); }
int64_t tc_option_int(const char *name) { return wit_options_get_int(TEXT(name)); }
double tc_option_float(const char *name) { return wit_options_get_float(TEXT(name)); }

const char *tc_option_string(const char *name) {
    wit_string_t got;
    wit_options_get_string(TEXT(name), &got);
    return (const char *)got.ptr;
}

tc_result tc_read_file(const char *path, tc_bytes *contents) {
    wit_list_u8_t got;
    wit_string_t error;
    if (!wit_files_read(TEXT(path), &got, &error)) return (tc_result)error.ptr;
    *contents = (tc_bytes){got.ptr, got.len};
    return TC_OK;
}

tc_result tc_write_file(const char *path, const void *data, size_t bytes) {
    wit_string_t error;
    return wit_files_write(TEXT(path), &(wit_list_u8_t){(uint8_t *)data, bytes}, &error) ? TC_OK : (tc_result)error.ptr;
}
