#include "ops/pool/pool.h"

#include <inttypes.h>

#include "ops/core/each.h"

static pipit_status infer(op_attrs attrs, op_call *call) {
  pool_params *params = call->params;
  const pipit_tensor *x = &call->inputs[0];
  const int64_t *kernel;
  int axes = op_attr_ints(attrs, "kernel_shape", &kernel);
  OP_REQUIRE(axes > 0 && axes == x->rank - 2,
             "kernel_shape has %d values, but needs one for each spatial axis of the input %s",
             axes, op_shape_text(x).text);
  OP_TRY(op_window_slide(attrs, x, kernel, &params->window));
  int64_t power = op_attr_int(attrs, "p", 2);
  OP_REQUIRE(power >= 1 && power <= INT32_MAX, "p is %" PRId64 ", outside 1 to 2^31", power);
  params->kind = (pool_kind)call->op->variant;
  params->power = (int)power;
  params->counts_padding = op_attr_int(attrs, "count_include_pad", 0) != 0;
  params->column_major_indices = op_attr_int(attrs, "storage_order", 0) != 0;
  pipit_tensor y = op_window_result(&params->window, x, x->shape[1]);
  call->outputs[0] = y;
  if (call->output_count > 1) call->outputs[1] = op_tensor(PIPIT_INT64, y.rank, y.shape);
  return PIPIT_OK;
}

pool_job pool_job_make(const op_call *call) {
  return (pool_job){*(const pool_params *)call->params, op_window_view(&call->inputs[0]),
                    op_window_view(&call->outputs[0]),
                    call->output_count > 1 ? op_elements_if_any(&call->outputs[1]).data : NULL};
}

static void arrange(op_call *call, const op_target *target) {
  op_layout_like(&call->outputs[0], &call->inputs[0]);
}

static pipit_status run(const op_call *call, const op_context *context) {
  pool_job job = pool_job_make(call);
  OP_HOST_EACH(pool_element, job, pipit_tensor_count(&job.y));
  return PIPIT_OK;
}

static const op_kernel reference = {"pool_reference", OP_REFERENCE, NULL, arrange, run};

OP_DECLARE_CPU_KERNELS(pool);
static const op_kernel *const kernels[] = {OP_IF_CUDA(&pool_cuda_tiles, &pool_cuda_each)
                                                   OP_IF_CUDNN(&pool_cudnn) OP_CPU_KERNELS(pool) &
                                               reference,
                                           NULL};

#define POOL(name, outputs, types, kind, flags)                                                   \
  {                                                                                               \
    {name, 1, 1, outputs, types, "at most 3 spatial axes"}, kind, (flags) | OP_STRIDED_RESULT, 0, \
        sizeof(pool_params), infer, NULL, kernels                                                 \
  }

static const op_def ops[] = {
    POOL("AveragePool", 1, OP_FLOATS, POOL_AVERAGE, 0),
    POOL("LpPool", 1, OP_FLOATS, POOL_LP, OP_WIDE_RESULT),
    POOL("MaxPool", 2, OP_FLOATS | OP_BYTES, POOL_MAX, 0),
};

const op_family op_pool_family = {"pool", ops, OP_COUNT(ops)};
