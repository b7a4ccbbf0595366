// A pass's structured report: totals, and tables with named columns. The calls for all graphs add to one report.

#pragma once

namespace tc {

/// One entry of a row, written `{"flops", count}`. It is a `bool`, a number, a string, or an optional one of those.
struct Field : tc_field {
    Field(Text name, std::nullopt_t) : tc_field{name.c_str, TC_FIELD_EMPTY, 0, 0, nullptr} {}
    Field(Text name, Text value) : tc_field{name.c_str, TC_FIELD_STRING, 0, 0, value.c_str} {}
    Field(Text name, std::floating_point auto value)
        : tc_field{name.c_str, TC_FIELD_FLOAT, 0, double(value), nullptr} {}

    template <std::integral T> Field(Text name, T value) : Field(name, std::nullopt) {
        if (std::is_unsigned_v<T> && uint64_t(value) > INT64_MAX) kind = TC_FIELD_FLOAT, real = double(value);
        else kind = std::same_as<T, bool> ? TC_FIELD_BOOL : TC_FIELD_INT, integer = int64_t(value);
    }

    template <class T>
    Field(Text name, const std::optional<T> &value) : Field(value ? Field(name, *value) : Field(name, std::nullopt)) {}
};

/// Adds a number to the total of this name, which starts at 0. A `bool` or a string replaces the total.
void report_total(Text name, const auto &value) { tc_report_total(Field(name, value)); }

/// Appends a row to the table of this name, as in `report_row("nodes", {{"op", node.op()}, {"flops", count}})`. Columns
/// that it leaves out are empty. With no fields, it only makes sure that the report has the table.
inline void report_row(Text table, List<Field> fields) {
    tc_report_row(table.c_str, detail::c_list<tc_fields>(fields));
}

/// Has the host undo this pass's edits when it ends, and keep its report. So a pass may change whatever makes the model
/// easier to measure.
inline void discard_edits() { tc_discard_edits(); }

} // namespace tc
