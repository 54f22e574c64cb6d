// MatMul on the CPU's product.
#include "ops/gemm/gemm_cpu.h"
#include "ops/gemm/matmul.h"

static bool supports(const op_call *call, const op_target *target) {
  // As a window's side, the number of rows must leave room in an int.
  return product_is_fast(call) && !op_is_limited(call->params) && call->inputs[1].rank > 1 &&
         op_tensor_extent(call->outputs, 0, call->outputs[0].rank - 1) <= 1 << 29;
}

void gemm_cpu_arrange_matmul(op_call *call, const op_target *target) {
  simd_widen_all(call);
  for (int i = 0; i < call->input_count; i++) {
    pipit_tensor *input = &call->inputs[i];
    if (i == OP_PRODUCT_WEIGHTS || !op_present(input)) continue;
    if (!simd_runs_along(input, input->rank - 1)) op_layout_dense(input);
  }
}

// A matrix that is repeated is packed once.
static op_packing packing(const op_call *call) {
  pipit_tensor b = call->inputs[1];
  for (int axis = 0; axis < b.rank - 2; axis++) {
    if (b.strides[axis] == 0) b.shape[axis] = 1;
  }
  return gemm_cpu_packing(&b);
}

static pipit_status run(const op_call *call, const op_context *context) {
  pipit_tensor inputs[OP_PRODUCT_INPUTS], *b = &inputs[1];
  memcpy(inputs, call->inputs, sizeof inputs);
  // With these strides, an offset in b is a row of a panel.
  int64_t panel_rows = b->shape[b->rank - 2];
  for (int axis = b->rank - 3; axis >= 0; axis--) {
    if (b->strides[axis] == 0) continue;
    b->strides[axis] = panel_rows;
    panel_rows *= b->shape[axis];
  }
  op_call packed = *call;
  packed.inputs = inputs;
  gemm_problem p = matmul_problem(&packed);
  int rows = (int)p.m;
  gemm_cpu_job job = {
      .window = {{1, 1, rows}, {1, 1, rows}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}},
      .images = 1,
      .tap_k = p.k,
      .columns = p.n,
      .x = p.a.data,
      .panels = p.b.data,
      .bias = p.result.bias.data,
      .residual = p.result.residual.data,
      .y = p.result.output.data,
      .x_strides[OP_WINDOW_AXES] = p.a.row_stride,
      .y_strides[OP_WINDOW_AXES] = p.result.output.row_stride,
      .residual_strides[OP_WINDOW_AXES] = p.result.residual.row_stride,
      .batch = p.batch,
      .panel_rows = panel_rows,
      .epilogue = p.result.epilogue,
  };
  gemm_cpu_run(&job, context->threads);
  return PIPIT_OK;
}

SIMD_KERNEL(matmul, .supports = supports, .arrange = gemm_cpu_arrange_matmul, .packing = packing,
            .run = run);
