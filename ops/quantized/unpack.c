#include "ops/quantized/unpack.h"

#include "ops/core/threads.h"

pipit_status unpack_infer(op_attrs attrs, op_call *call) {
  pipit_tensor y = call->inputs[0];
  OP_REQUIRE(y.rank > 0, "packed values need an axis");
  int bits = *(int *)call->params = (int)op_attr_int(attrs, "bits", 4);
  y.shape[y.rank - 1] *= 8 / bits;
  y.type = op_attr_int(attrs, "signed", 0) ? PIPIT_INT8 : PIPIT_UINT8;
  call->outputs[0] = op_tensor(y.type, y.rank, y.shape);
  return PIPIT_OK;
}

unpack_job unpack_job_make(const op_call *call) {
  int bits = *(const int *)call->params;
  return (unpack_job){call->inputs[0].data, call->outputs[0].data, bits,
                      call->outputs[0].type == PIPIT_INT8 ? 1 << (bits - 1) : 0};
}

static void unpack_bytes(const void *context, int64_t first, int64_t end) {
  unpack_job job = unpack_job_make(context);
  for (int64_t i = first; i < end; i++) unpack_byte(&job, i);
}

static pipit_status run_unpack(const op_call *call, const op_context *context) {
  op_parallel(context->threads, pipit_tensor_count(call->inputs), 3, unpack_bytes, call);
  return PIPIT_OK;
}

static const op_kernel unpack = {"unpack", OP_REFERENCE, .run = run_unpack};
const op_kernel *const unpack_kernels[] = {OP_IF_CUDA(&unpack_cuda) & unpack, NULL};
