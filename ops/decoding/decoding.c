#include "ops/decoding/decoding.h"

#include "ops/decoding/cached_attention.h"
#include "ops/decoding/next_token.h"

OP_DECLARE_CPU_KERNELS(cached_attention);
static const op_kernel *const cached_attention_kernels[] = {
    OP_IF_CUDA(&cached_attention_token, &cached_attention_prompt, &cached_attention_plain)
            OP_CPU_KERNELS(cached_attention) &
        cached_attention_reference,
    NULL};
static const op_kernel *const next_token_kernels[] = {
    OP_IF_CUDA(&next_token_cuda) & next_token_radix, &next_token_reference, NULL};

static const op_def ops[] = {
    {{"pipit.CachedAttention", CACHED_K, CACHED_INPUTS, 1, OP_FAST_FLOATS},
     .params_size = sizeof(cached_params),
     .infer = cached_attention_infer,
     .kernels = cached_attention_kernels},
    {{"pipit.NextToken", NEXT_INPUTS, NEXT_INPUTS, 1, OP_FAST_FLOATS},
     .flags = OP_EXACT_INPUTS,
     .infer = next_token_infer,
     .kernels = next_token_kernels},
};

const op_family op_decoding_family = {"decoding", ops, OP_COUNT(ops)};

unsigned decoding_written_inputs(const op_call *call) {
  if (call->op->infer == next_token_infer) return 1 << NEXT_CURSOR | 1 << NEXT_HISTORY;
  bool appends = call->op->infer == cached_attention_infer && op_present(&call->inputs[CACHED_K]);
  return appends ? 1 << CACHED_KEYS | 1 << CACHED_VALUES : 0;
}
