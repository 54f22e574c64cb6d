// The builder's inside, which the public builder and the ONNX reader share. Nothing here copies
// what it is given, names aside: tensors, attributes and arrays must live as long as the model.
#ifndef ENGINE_GRAPH_BUILDER_H
#define ENGINE_GRAPH_BUILDER_H

#include "engine/graph/graph.h"

enum {
  GRAPH_NEWEST_OPSET = 29,
  GRAPH_MAX_NODES = 250000,
  GRAPH_MAX_NAMES = 1000000,
  GRAPH_MAX_ATTRIBUTES = 256,  // of one node
  GRAPH_MAX_DEPTH = 32,        // of subgraphs and function calls together
  GRAPH_MAX_REFUSALS = 64,
};

// Where names mean one thing: the main graph, a subgraph, or one call of a function.
typedef struct graph_scope {
  pipit_builder *builder;
  graph *graph;                     // takes the nodes; a function's go to its caller's graph
  const struct graph_scope *outer;  // has the names that this one lacks; NULL for a function
  const char *prefix;               // sets a function's values apart from its caller's
  int depth;
} graph_scope;

// A name as one scope uses it. Until the builder finishes, graphs hold the numbers of these in
// place of values, since a name may be used before it is defined.
typedef struct graph_name {
  const graph_scope *scope;
  const char *text;
  const pipit_tensor *constant, *state_tensor;
  uint32_t hash;
  enum { GRAPH_UNDEFINED, GRAPH_DEFINED, GRAPH_ALIAS } state;
  int target;  // defined: the value. Alias: another name, or GRAPH_ABSENT.
} graph_name;

// The names that pipit_builder_add_decoder() was given.
typedef struct graph_decoder {
  int position;
  graph_ids unfed;  // the file's inputs that are caches, or that nothing defines
} graph_decoder;

struct pipit_builder {
  pipit_model *model;
  graph_scope main;
  int opset;    // of the nodes that come through the public API
  bool closed;  // by a failure, or by finishing
  bool has_sequences;
  bool reading_file;  // whose nodes may not be pipit's own
  int node_count;
  graph_decoder *decoder;  // or NULL

  graph_name *names;
  int name_count;
  int *buckets;  // open addressing: 0, or a name's number plus one
  int bucket_count;

  struct graph_refusal {
    char what[160], where[80];
    int count;
  } refusals[GRAPH_MAX_REFUSALS];
  int refusal_count;
  bool more_refusals;
  int refused_places;  // counts every call of graph_refuse()
};

// Memory of the model's. `GRAPH_NEW(scope, items, 3)` returns from the caller if there is none.
#define GRAPH_MEMORY(scope) (&(scope)->builder->model->memory)
#define GRAPH_NEW(scope, pointer, count)                                     \
  do {                                                                       \
    (pointer) = region_alloc(GRAPH_MEMORY(scope), count, sizeof *(pointer)); \
    if (!(pointer)) return OP_NO_MEMORY();                                   \
  } while (0)

// A call that fails may leave its work half done, so the builder stays closed after it.
#define GRAPH_WHILE_OPEN(builder, call)                                           \
  do {                                                                            \
    OP_REQUIRE(builder, "the builder is NULL");                                   \
    OP_REQUIRE(!(builder)->closed, "the builder has already failed or finished"); \
    (builder)->closed = true;                                                     \
    OP_TRY(call);                                                                 \
    (builder)->closed = false;                                                    \
  } while (0)

// ---- Names: names.c

// Opens a subgraph or, with the calling node's name as `call`, a function's body.
PIPIT_MUST_USE pipit_status graph_scope_open(const graph_scope *parent, const char *call,
                                             graph_scope **scope);
// Finds or adds a name. The empty name is GRAPH_ABSENT; NULL makes one that nothing else can use.
PIPIT_MUST_USE pipit_status graph_name_get(const graph_scope *scope, const char *text,
                                           size_t length, int *name);
// Gives a name a value of its own, which is `constant` unless that is NULL.
PIPIT_MUST_USE pipit_status graph_name_define(pipit_builder *builder, int name,
                                              const pipit_tensor *constant);
PIPIT_MUST_USE pipit_status graph_name_alias(pipit_builder *builder, int name, int target);
// Replaces a name with its value, once all is defined.
PIPIT_MUST_USE pipit_status graph_name_resolve(pipit_builder *builder, int *name);

// ---- Graphs: builder.c

// Notes something that pipit does not run. Finishing fails, and lists them all.
void graph_refuse(pipit_builder *builder, const char *kind, const char *name, const char *format,
                  ...) __attribute__((format(printf, 4, 5)));
// Notes an element type if pipit lacks it, and says whether it did.
bool graph_refuse_type(pipit_builder *builder, const char *kind, const char *name, int64_t number);
PIPIT_MUST_USE pipit_status graph_add_input(const graph_scope *scope, int name, pipit_port port);
PIPIT_MUST_USE pipit_status graph_add_output(const graph_scope *scope, int name, pipit_port port);
// Counts a node, or a call of a function, against the limit.
PIPIT_MUST_USE pipit_status graph_count_node(pipit_builder *builder);
const char *graph_default_name(const pipit_builder *builder, const graph_node *node);
// Takes a node as version `opset` of its domain has it. `op` lacks the domain, which is "" for
// ONNX.
PIPIT_MUST_USE pipit_status graph_add_node(const graph_scope *scope, graph_node node,
                                           const char *domain, int64_t opset);
// Takes a node in its final form.
PIPIT_MUST_USE pipit_status graph_append_node(const graph_scope *scope, graph_node node);
// Adds a node beside `node`. `ids` are its inputs, and then its one output.
PIPIT_MUST_USE pipit_status graph_add_beside(const graph_scope *scope, const graph_node *node,
                                             const char *op, op_attrs attrs, const int *ids,
                                             int input_count);
// Takes a Scan, as a Loop and the nodes around it.
PIPIT_MUST_USE pipit_status graph_add_scan(const graph_scope *scope, graph_node scan,
                                           int64_t opset);

// Brings a node of ONNX's own domain to the newest opset's form, or notes why that cannot be.
PIPIT_MUST_USE pipit_status graph_upgrade(const graph_scope *scope, graph_node *node,
                                          int64_t opset);
// Makes the model's values, turns names into them, finds captures and sorts the nodes.
PIPIT_MUST_USE pipit_status graph_link(pipit_builder *builder);
// For a main graph that is sorted, and holds an ONNX decoder.
PIPIT_MUST_USE pipit_status graph_link_decoder(pipit_builder *builder, region *scratch);
bool graph_is_sequence_operator(const char *op);
// After linking, follows each sequence with its layout, in every list of values.
PIPIT_MUST_USE pipit_status graph_pair_sequences(pipit_builder *builder);

// ---- Attributes: attributes.c

// Whether `word` is in `list`, where a space follows each word. A NULL list is empty.
bool graph_is_listed(const char *list, const char *word);
// Whether any operator may have this attribute, since it never affects a result: a tool's own
// note, or opset 1's hint about reusing memory.
bool graph_attribute_is_note(const char *name);
// Notes the attributes that the node's operator does not have, and checks the form of the others.
// `node->op` includes the domain.
PIPIT_MUST_USE pipit_status graph_check_attributes(pipit_builder *builder, const graph_node *node,
                                                   const char *domain, int64_t opset);

// A file in memory, unmapped with the model.
typedef struct graph_mapping {
  struct graph_mapping *next;
  void *data;
  size_t size;
  bool borrowed;  // a part of the application's mapping, which is its to unmap
} graph_mapping;

// What the application wants called when the model goes.
typedef struct graph_release {
  struct graph_release *next;
  void (*release)(void *context);
  void *context;
} graph_release;

#endif  // ENGINE_GRAPH_BUILDER_H
