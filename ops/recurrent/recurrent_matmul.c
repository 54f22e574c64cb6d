// For large batches of wide layers, and for float64: each pass is a MatMul of all sequences in both
// directions, on tensor cores where it can be, and a launch that updates the cells.
#include <stdlib.h>

#include "ops/gemm/matmul.h"
#include "ops/recurrent/recurrent.h"

extern const op_family op_gemm_family;

// The workspace holds the MatMul's factor, its products, the cells' states, and its own workspace.
typedef struct pass_product {
  const op_kernel *kernel;
  op_call call;
  pipit_tensor inputs[OP_PRODUCT_INPUTS], output;
  matmul_params params;
  size_t products_offset, states_offset, workspace_offset;
} pass_product;

static void describe(const op_call *call, const op_target *target, pass_product *p) {
  const pipit_tensor *weights = &call->inputs[RECURRENT_WEIGHTS];
  const int64_t *x = call->inputs[RECURRENT_X].shape, width = weights->shape[3];
  pipit_type real = weights->type == PIPIT_FLOAT64 ? PIPIT_FLOAT64 : PIPIT_FLOAT32;
  *p = (pass_product){.call = {op_gemm_family.ops, p->inputs, &p->output, 2, 1, &p->params,
                               call->math, call->constant_inputs & 1u << RECURRENT_WEIGHTS},
                      .inputs = {op_tensor(weights->type, 3, (const int64_t[]){x[1], x[2], width}),
                                 op_tensor(weights->type, 3, (const int64_t[]){x[1], width, x[3]})},
                      .output = op_tensor(real, 3, x + 1)};
  product_repack(&p->inputs[0], weights->type, 2, PRODUCT_CHUNK / 2);
  product_repack(&p->inputs[1], weights->type, 1, PRODUCT_CHUNK / 2);
  p->products_offset = OP_ROUND_UP(op_tensor_bytes(&p->inputs[0]), OP_ALIGNMENT);
  p->states_offset = p->products_offset + op_tensor_bytes(&p->output);
  size_t states = 2 * (size_t)(x[1] * x[2] * width) * pipit_type_size(real);
  p->workspace_offset = OP_ROUND_UP(p->states_offset + states, OP_ALIGNMENT);
  p->kernel = matmul_gpu_kernel(&p->call, target);
  // The operands already lie as it wants them, so this only asks for a workspace.
  if (p->kernel->arrange) p->kernel->arrange(&p->call, target);
}

static bool supports(const op_call *call, const op_target *target) {
  return call->inputs[RECURRENT_X].shape[0] < 1 << 30;
}

static void arrange(op_call *call, const op_target *target) {
  pipit_tensor *weights = &call->inputs[RECURRENT_WEIGHTS];
  recurrent_arrange(call);
  pipit_type type = weights->type == PIPIT_FLOAT64 ? PIPIT_FLOAT64 : product_type(call);
  product_repack(weights, type, 3, PRODUCT_CHUNK / 2);
  pass_product p;
  describe(call, target, &p);
  call->workspace_size = p.workspace_offset + p.call.workspace_size;
}

static pipit_status bind(op_call *call, const op_context *context) {
  pass_product *p = call->state = malloc(sizeof *p);
  if (!p) return OP_NO_MEMORY();
  describe(call, &context->target, p);
  p->inputs[0].data = call->workspace;
  p->inputs[1].data = call->inputs[RECURRENT_WEIGHTS].data;
  p->output.data = (char *)call->workspace + p->products_offset;
  p->call.workspace = (char *)call->workspace + p->workspace_offset;
  return p->kernel->bind ? p->kernel->bind(&p->call, context) : PIPIT_OK;
}

static void unbind(void *state) {
  pass_product *p = state;
  if (p->call.state && p->kernel->unbind) p->kernel->unbind(p->call.state);
  free(p->call.state);
}

static pipit_status run(const op_call *call, const op_context *context) {
  const pass_product *p = call->state;
  recurrent_job job = recurrent_job_make(call);
  recurrent_scratch scratch = {(char *)call->workspace + p->states_offset,
                               recurrent_operand_make(&p->inputs[0]),
                               recurrent_operand_make(&p->output)};
  OP_TRY(recurrent_launch_cells(context, &job, &scratch, 0, 0));
  for (int pass = 0; pass < recurrent_passes(&job); pass++) {
    OP_TRY(p->kernel->run(&p->call, context));
    OP_TRY(recurrent_launch_cells(context, &job, &scratch, pass, pass + 1));
  }
  return PIPIT_OK;
}

const op_kernel recurrent_matmul = {"recurrent_matmul",      OP_CUDA, supports, arrange, run,
                                    1u << RECURRENT_WEIGHTS, bind,    unbind};
