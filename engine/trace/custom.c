// Each registered operator becomes an ordinary primitive, whose kernels call the application.
#include "engine/trace/custom.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "engine/api.h"
#include "engine/trace/lower.h"
#include "ops/table.h"

typedef struct custom_op {
  op_def def;  // first, so that a call leads back here
  pipit_operator given;
  const struct custom_op *next;
  char name[];
} custom_op;

// Attributes last as long as the model, and params are compared only within one.
typedef struct custom_params {
  const pipit_attribute *attributes;
  int attribute_count;
  size_t workspace_size;
  pipit_type input_types[PIPIT_MAX_OPERANDS];
} custom_params;

// The list only grows, so it needs no lock, which a fork could leave held.
static _Atomic(const custom_op *) registered;

const op_def *custom_find(const char *name) {
  for (const custom_op *op = registered; op; op = op->next) {
    if (!strcmp(op->name, name)) return &op->def;
  }
  return NULL;
}

const op_def *custom_or_own(const char *name) {
  const op_def *own = op_find(name);
  return own ? own : custom_find(name);
}

static const pipit_operator *given_for(const op_call *call) {
  return &((const custom_op *)call->op)->given;
}

// Also sets the message for a function that fails without one.
static pipit_call begin_call(const op_call *call) {
  const custom_params *params = call->params;
  op_message_set("the custom operator failed");
  return (pipit_call){
      given_for(call)->context, params->attributes, call->inputs,       call->outputs,
      params->attribute_count,  call->input_count,  call->output_count, params->workspace_size,
      call->workspace};
}

static pipit_status infer(op_attrs attrs, op_call *call) {
  custom_params *params = call->params;
  params->attributes = attrs.items;
  params->attribute_count = attrs.count;
  for (int i = 0; i < call->input_count; i++) params->input_types[i] = call->inputs[i].type;
  pipit_call outer = begin_call(call);
  OP_TRY(given_for(call)->shape(&outer));
  for (int i = 0; i < call->output_count; i++) {
    OP_TRY_IN(op_tensor_check(&call->outputs[i]), "the shape rule's output %d", i);
  }
  OP_REQUIRE(outer.workspace_size <= OP_MAX_ELEMENTS, "the shape rule's workspace is too large");
  params->workspace_size = outer.workspace_size;
  return PIPIT_OK;
}

static void arrange(op_call *call, const op_target *target) {
  const custom_params *params = call->params;
  for (int i = 0; i < call->input_count; i++) {
    call->inputs[i].type = params->input_types[i];
    op_layout_dense(&call->inputs[i]);
  }
  call->workspace_size = params->workspace_size;
}

static pipit_status run_cpu(const op_call *call, const op_context *context) {
  pipit_call outer = begin_call(call);
  return given_for(call)->cpu(&outer);
}

static pipit_status run_cuda(const op_call *call, const op_context *context) {
  pipit_call outer = begin_call(call);
  outer.stream = context->stream;
  return given_for(call)->cuda(&outer);
}

static const op_kernel cuda_kernel = {"custom_cuda", OP_CUDA, .arrange = arrange, .run = run_cuda,
                                      .needs_capture = true};
static const op_kernel cpu_kernel = {"custom", OP_REFERENCE, NULL, arrange, run_cpu};
static const op_kernel *const kernels[] = {&cuda_kernel, &cpu_kernel, NULL};

static pipit_status add(const pipit_operator *given) {
  size_t name_size = strlen(given->name) + 1;
  custom_op *op = calloc(1, sizeof *op + name_size);
  if (!op) return OP_NO_MEMORY();
  memcpy(op->name, given->name, name_size);
  op->def = (op_def){{op->name, 0, PIPIT_MAX_OPERANDS, PIPIT_MAX_OPERANDS, OP_ALL_TYPES},
                     .flags = OP_EXACT_TYPE,
                     .params_size = sizeof(custom_params),
                     .infer = infer,
                     .kernels = given->cuda ? kernels : kernels + 1};
  op->given = *given;
  op->next = registered;
  while (!custom_or_own(op->name)) {
    if (atomic_compare_exchange_weak(&registered, &op->next, op)) return PIPIT_OK;
  }
  free(op);
  return OP_FAIL(PIPIT_INVALID, "the operator %s is already registered", given->name);
}

static bool is_built_in(const char *name) {
  static const char *const loaders[] = {"Constant", "If", "Loop", "Scan", "Scatter", "Upsample"};
  bool found = op_find(name) || lower_find(name);
  for (int i = 0; i < OP_COUNT(loaders); i++) found |= !strcmp(name, loaders[i]);
  return found;
}

pipit_status pipit_register_operator(const pipit_operator *definition) {
  OP_REQUIRE(definition, "the operator is NULL");
  pipit_operator given;
  OP_TRY(API_READ(pipit_operator, definition, &given));
  OP_REQUIRE(given.name && given.shape && given.cpu,
             "an operator needs a name, a shape rule and a CPU function");
  const char *dot = strrchr(given.name, '.');
  OP_REQUIRE(dot != given.name && *(dot ? dot + 1 : given.name) && strncmp(given.name, "pipit.", 6),
             "'%s' is not an operator's name, such as Det or com.example.Swish", given.name);
  bool is_standard = !dot || (dot == given.name + 7 && !strncmp(given.name, "ai.onnx", 7));
  if (is_standard && dot) given.name = dot + 1;
  OP_REQUIRE(!is_standard || !is_built_in(given.name),
             "pipit has the operator %s, so yours needs a domain, as in com.example.%s", given.name,
             given.name);
  return add(&given);
}
