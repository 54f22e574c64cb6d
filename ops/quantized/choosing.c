#include "ops/quantized/choosing.h"

pipit_status choosing_infer(op_attrs attrs, op_call *call) {
  const pipit_tensor *weights = call->inputs;
  int64_t bits = op_attr_int(attrs, "bits", 8);
  OP_REQUIRE(bits == 4 || bits == 8, "bits must be 4 or 8");
  OP_REQUIRE(weights->rank == 2 && call->output_count == CHOSEN_OUTPUTS,
             "only a matrix can be quantised, and the weights are %s", op_shape_text(weights).text);
  *(int *)call->params = (int)bits;
  const int64_t blocks[] = {weights->shape[0], OP_CEIL_DIV(weights->shape[1], CHOOSING_BLOCK)};
  call->outputs[CHOSEN_LEVELS] = op_tensor(PIPIT_UINT8, 2, weights->shape);
  call->outputs[CHOSEN_SCALES] = op_tensor(PIPIT_FLOAT32, 2, blocks);
  call->outputs[CHOSEN_ZEROS] = op_tensor(PIPIT_UINT8, 2, blocks);
  return PIPIT_OK;
}

choosing_job choosing_job_make(const op_call *call) {
  const pipit_tensor *weights = call->inputs, *out = call->outputs;
  return (choosing_job){.weights = weights->data,
                        .type = weights->type,
                        .bits = *(const int *)call->params,
                        .columns = weights->shape[1],
                        .row_blocks = out[CHOSEN_SCALES].shape[1],
                        .blocks = pipit_tensor_count(&out[CHOSEN_SCALES]),
                        .levels = out[CHOSEN_LEVELS].data,
                        .zeros = out[CHOSEN_ZEROS].data,
                        .scales = out[CHOSEN_SCALES].data};
}

static pipit_status run(const op_call *call, const op_context *context) {
  choosing_job job = choosing_job_make(call);
  OP_HOST_EACH(choosing_block, job, job.blocks);
  return PIPIT_OK;
}

static const op_kernel reference = {"choose_levels_reference", OP_REFERENCE, .run = run};

OP_DECLARE_CPU_KERNELS(choose_levels);
const op_kernel *const choosing_kernels[] = {
    OP_IF_CUDA(&choosing_cuda_kernel) OP_CPU_KERNELS(choose_levels) & reference, NULL};
