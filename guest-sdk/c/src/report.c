// A pass's structured report.

#include "internal.h"

static wit_report_field_t lower_field(tc_field field) {
    wit_report_cell_t cell = {.tag = WIT_REPORT_CELL_EMPTY};
    switch (field.kind) {
    case TC_FIELD_EMPTY: break;
    case TC_FIELD_BOOL: cell = (wit_report_cell_t){WIT_REPORT_CELL_FLAG, .val.flag = field.integer}; break;
    case TC_FIELD_INT: cell = (wit_report_cell_t){WIT_REPORT_CELL_INTEGER, .val.integer = field.integer}; break;
    case TC_FIELD_FLOAT: cell = (wit_report_cell_t){WIT_REPORT_CELL_REAL, .val.real = field.real}; break;
    case TC_FIELD_STRING:
        if (field.text) cell = (wit_report_cell_t){WIT_REPORT_CELL_TEXT, .val.text = *TEXT(field.text)};
        break;
    }
    return (wit_report_field_t){*TEXT(field.name), cell};
}

void tc_report_total(tc_field field) {
    wit_report_field_t lowered = lower_field(field);
    wit_report_add_total(&lowered.name, &lowered.value);
}

void tc_report_row(const char *table, tc_fields fields) {
    tc_mark mark = tc_set_mark();
    wit_report_list_field_t lowered = {TC_NEW(wit_report_field_t, fields.count), fields.count};
    for (size_t i = 0; i < fields.count; i++) lowered.ptr[i] = lower_field(fields.items[i]);
    wit_report_add_row(TEXT(table), &lowered);
    tc_release(mark);
}

void tc_discard_edits(void) { wit_report_discard_edits(); }
