// What the SDK's sources share.

#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorcell.h"
#include "wit.h"

/// A C string, as a parameter of the bindings.
#define TEXT(string) (&(wit_string_t){(uint8_t *)(string), strlen(string)})
/// A list, as a parameter of the bindings with items of the same layout.
#define WIT_LIST(type, list) (&(type){(void *)(list).items, (list).count})
/// A list of the bindings, as the type that another interface has for it.
#define WIT_AS(type, list) (&(type){(void *)(list).ptr, (list).len})
/// The body of a function that returns the list which `call` leaves in `got`, with items of the same layout.
#define RETURN_LIST(list, raw, call) \
    raw got;                         \
    call;                            \
    return (list) { (const void *)got.ptr, got.len }

/// Longer than the part of a message that the host shows.
enum { MESSAGE_BYTES = 4096 };

/// The graph that gets new nodes and constants.
extern uint32_t tc_current_graph;
/// Makes the host put the next list that it returns here, where it must fit.
void tc_receive_into(void *buffer);
/// As `realloc`, but running out of memory stops the plugin.
void *tc_grow(void *block, size_t count, size_t size);
/// Replaces each byte that is not UTF-8, which the host would refuse.
void tc_repair_text(char *text, size_t length);
/// Sends what has been printed to the log, finished line or not.
void tc_flush_log(void);
/// Records that the host has opened a frontier, so that no list of the one before is read.
tc_frontier tc_open_frontier(uint8_t which, uint32_t size);
/// Sends the buffered picks to the host. Only later entries can get more.
void tc_send_picks(void);
/// Sends the buffered picks to the host, at the end of a hop.
void tc_flush_picks(void);
/// What `getentropy` and `std::random_device` draw from.
extern tc_rng tc_entropy;

tc_dim tc_lift_dim(wit_graph_dimension_t dim);
wit_graph_dimension_t tc_lower_dim(tc_dim dim);
tc_dims tc_lift_dims(const wit_graph_dimension_t *dims, size_t count);
wit_graph_dimension_t *tc_lower_dims(tc_dims dims);
tc_tensor tc_lift_tensor(wit_graph_tensor_t tensor);
wit_graph_tensor_t tc_lower_tensor(tc_tensor tensor);
tc_strings tc_lift_strings(wit_list_string_t strings);
/// `value` is NULL for an absent one.
tc_attribute tc_lift_attribute(const char *name, const wit_graph_attribute_value_t *value);
wit_graph_attribute_value_t tc_lower_attribute(tc_attribute attribute);
/// ONNX's number for the type of an attribute, and back.
uint32_t tc_lower_kind(tc_attribute_kind kind);
tc_attribute_kind tc_lift_kind(uint32_t number);
tc_settings tc_lift_settings(wit_list_tuple2_string_string_t pairs);
wit_edit_list_option_value_id_t tc_lower_optional(tc_values values);
