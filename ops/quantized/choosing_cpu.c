// pipit.ChooseLevels on the CPU: the reference's loops, which the compiler vectorises.
#include "ops/cpu/simd.h"
#include "ops/quantized/choosing.h"

static void choose_blocks(const void *job, int64_t first, int64_t end) {
  for (int64_t block = first; block < end; block++) choosing_block(job, block);
}

static pipit_status run(const op_call *call, const op_context *context) {
  choosing_job job = choosing_job_make(call);
  op_parallel(context->threads, job.blocks, 8 * CHOOSING_BLOCK, choose_blocks, &job);
  return PIPIT_OK;
}

SIMD_KERNEL(choose_levels, .run = run);
