// A pass's structured report: totals, and tables with named columns. The calls for all graphs add to one report.

#pragma once

typedef enum { TC_FIELD_EMPTY, TC_FIELD_BOOL, TC_FIELD_INT, TC_FIELD_FLOAT, TC_FIELD_STRING } tc_field_kind;

/// A total, or one entry of a row under the name of its column. The member for its kind holds the value.
typedef struct {
    const char *name;
    tc_field_kind kind;
    int64_t integer;
    double real;
    const char *text;
} tc_field;
typedef TC_LIST(tc_field) tc_fields;
#define TC_FIELDS(...) TC_LIST_OF(tc_fields, tc_field, __VA_ARGS__)
#define TC_NO_FIELDS ((tc_fields){NULL, 0})

/// No value, such as one that is unknown. A string that is NULL is empty too.
#define TC_EMPTY_FIELD(key) ((tc_field){.name = (key), .kind = TC_FIELD_EMPTY})
#define TC_BOOL_FIELD(key, value) ((tc_field){.name = (key), .kind = TC_FIELD_BOOL, .integer = (bool)(value)})
#define TC_INT_FIELD(key, value) ((tc_field){.name = (key), .kind = TC_FIELD_INT, .integer = (value)})
#define TC_FLOAT_FIELD(key, value) ((tc_field){.name = (key), .kind = TC_FIELD_FLOAT, .real = (value)})
#define TC_STRING_FIELD(key, value) ((tc_field){.name = (key), .kind = TC_FIELD_STRING, .text = (value)})

/// Adds a number to the total of its name, which starts at 0. A boolean or a string replaces the total.
void tc_report_total(tc_field field);
/// Appends a row to the table of this name. Columns that it leaves out are empty. With `TC_NO_FIELDS`, it only makes
/// sure that the report has the table.
void tc_report_row(const char *table, tc_fields fields);
/// Has the host undo this pass's edits when it ends, and keep its report. So a pass may change whatever makes the model
/// easier to measure.
void tc_discard_edits(void);
