// A network being written on pipit's builder, from a config and a checkpoint.
//
// The first failure is kept, and later calls do nothing. So an architecture reads as its forward
// pass does, and only a loop whose length comes from the config has to test net_ok().
#ifndef MODELS_NET_H
#define MODELS_NET_H

#include <jansson.h>

#include "models/checkpoint.h"
#include "models/decoder.h"
#include "models/status.h"

typedef const char *net_value;  // a tensor's name in the graph

typedef struct net {
  const json_t *config;
  const checkpoint *weights;
  pipit_builder *builder;
  pipit_status status;
  const char *base;    // such as "bert.", if the checkpoint puts that before the encoder's names
  const char *scope;   // the start of weights' names, such as "bert.encoder.layer.3."
  const char *module;  // that of the latest weight, after which nodes are named
  json_t *texts;       // owns every string
  int value_count;
  decoder_options options;  // their `weights` hold for any linear layer
  bool exact_inputs;        // of quantised layers, which the CPU otherwise rounds to int8
  decoder sizes;            // which a decoder fills in, but for the model
} net;

// Runs `architecture`, and gives the checkpoint to the model that it makes, or else closes it.
// The net has its config, options and any weights set, and is otherwise zero.
PIPIT_MUST_USE pipit_status net_complete(net *n, void (*architecture)(net *), const char *base,
                                         pipit_model **model);

static inline bool net_ok(const net *n) { return n->status == PIPIT_OK; }
#define NET_FAIL(n, failure, ...) \
  ((void)(net_ok(n) && ((n)->status = MODELS_FAIL(failure, __VA_ARGS__))))

// The result is valid as long as the net.
__attribute__((format(printf, 2, 3))) const char *net_text(net *n, const char *format, ...);

// Stands for two arguments: a count, and an array of that many numbers.
#define NET_LIST(...) \
  MODELS_COUNT(((const int64_t[]){__VA_ARGS__})), (const int64_t[]) { __VA_ARGS__ }

// ---- Inputs, outputs and constants

// Sizes that vary. All but the first have Optimum's names, so that one --shape serves every input.
enum { NET_DYNAMIC = -1, NET_BATCH = -2, NET_LENGTH = -3, NET_HEIGHT = -4, NET_WIDTH = -5 };

net_value net_input(net *n, const char *name, pipit_type type, int rank, const int64_t *shape);
// A tensor that each runner keeps from run to run.
net_value net_state(net *n, const char *name, pipit_type type, int rank, const int64_t *shape);
void net_typed_output(net *n, const char *name, net_value value, pipit_type type, int rank,
                      const int64_t *shape);
// The same for float32.
void net_output(net *n, const char *name, net_value value, int rank, const int64_t *shape);

net_value net_constant(net *n, pipit_tensor value);  // it is copied
net_value net_float(net *n, float value);
net_value net_int(net *n, int64_t value);
net_value net_ints(net *n, int count, const int64_t *values);
#define NET_INTS(n, ...) net_ints(n, NET_LIST(__VA_ARGS__))

// ---- Weights, named within the scope. Each may be asked for once.

// Enters a module of the base model, such as "encoder.layer.3.".
void net_enter(net *n, const char *module);
// Leaves the base model, since a head's weights do not have its prefix.
void net_enter_head(net *n);

bool net_has_weight(net *n, const char *name);
// A float32 weight, which must have the shape that the config gives it.
net_value net_weight(net *n, const char *name, int rank, const int64_t *shape);
// The same in its stored type, for a table of which a run reads only a few rows.
net_value net_stored_weight(net *n, const char *name, int rank, const int64_t *shape);
net_value net_to_float(net *n, net_value x);

// ---- Nodes, as in ONNX's newest opset. Each has one output.

// `attributes` may be NULL. Both lists end with an empty item.
net_value net_node(net *n, const char *op, const pipit_attribute *attributes,
                   const net_value *inputs);

// Gives a value a second name.
void net_name(net *n, const char *name, net_value value);

#define NET(n, op, ...) net_node(n, op, NULL, (const net_value[]){__VA_ARGS__, NULL})
#define NET_WITH(n, op, attributes, ...) \
  net_node(n, op, attributes, (const net_value[]){__VA_ARGS__, NULL})

#define ATTRIBUTES(...) ((const pipit_attribute[]){__VA_ARGS__, {0}})
#define INTS(name, ...) \
  { name, PIPIT_ATTRIBUTE_INTS, NET_LIST(__VA_ARGS__) }
#define FLOAT(name, value)                                     \
  {                                                            \
    name, PIPIT_ATTRIBUTE_FLOATS, 1, (const float[]) { value } \
  }
#define STRING(name, value)                                           \
  {                                                                   \
    name, PIPIT_ATTRIBUTE_STRINGS, 1, (const char *const[]) { value } \
  }

// The elements from `start` to before `end` along an axis.
net_value net_slice(net *n, net_value x, int axis, int64_t start, int64_t end);
// Element `index` along an axis, which is dropped.
net_value net_select(net *n, net_value x, int axis, int64_t index);
// The sizes of the axes from `start` to before `end`, as a list.
net_value net_sizes(net *n, net_value x, int start, int end);

#endif  // MODELS_NET_H
