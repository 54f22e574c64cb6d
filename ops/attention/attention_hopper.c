// Chooses the shape of a block for attention on Hopper, and makes its tensor maps.
#include "ops/attention/attention_hopper.h"

#include <stdlib.h>

#include "ops/cuda/tensor_map.h"
#include "ops/gemm/product.h"

enum { SHORT_ROW = 256, LONG_ROW = 1024 };  // keys

// With few queries and short rows, attention_mma ends sooner.
static bool supports(const op_call *call, const op_target *target) {
  attention_job job = attention_job_make(call);
  int64_t few = (job.keys > SHORT_ROW ? 1 : 2) * target->multiprocessors;
  return target->sm90a && product_math(call) == OP_MATH_FP16 && job.width > 32 &&
         (attention_query_tiles(&job, ATTENTION_WARP_ROWS) > few || job.keys >= LONG_ROW);
}

// Skipping needs a scan of the keys and values first. That is repaid only where blocks would share
// multiprocessors. Steps may turn out to hide nothing, so for them it must be a smaller part.
static bool skips_tiles(const attention_job *job, const op_target *target) {
  int64_t sharing =
      OP_CEIL_DIV(attention_query_tiles(job, ATTENTION_TILE_ROWS), target->multiprocessors);
  if (job->params.causal) {
    return sharing > 1 && job->keys >= (sharing > 2 ? LONG_ROW / 2 : LONG_ROW);
  }
  return job->operands[ATTENTION_STEPS].type && sharing > 2 && job->keys >= LONG_ROW;
}

static void arrange(op_call *call, const op_target *target) {
  attention_arrange_chunks(call, target);
  for (int i = 0; i < ATTENTION_MASK; i++) {
    pipit_tensor *input = &call->inputs[i];
    for (int axis = 0; axis < input->rank - 1; axis++) {
      int64_t least = axis == input->rank - 2;  // TMA cannot go backwards, nor repeat a row
      if (input->shape[axis] > 1 && input->strides[axis] < least) op_layout_dense(input);
    }
  }
  attention_job job = attention_job_make(call);
  if (!skips_tiles(&job, target)) return;
  call->workspace_size = sizeof(int) * ATTENTION_SCAN_PARTS * job.heads;
}

// Lone warpgroups spread most evenly over the card. Two key groups shorten long rows that would
// leave it half idle. Two query groups halve the reads from L2, where it is more than full.
static void choose_block(attention_hopper_job *own, const op_target *target) {
  const attention_job *job = &own->job;
  int64_t warpgroups = attention_query_tiles(job, ATTENTION_TILE_ROWS);
  int64_t places = target->multiprocessors;
  int key_tiles = OP_CEIL_DIV(job->keys, ATTENTION_TILE_ROWS);
  int query_tiles = OP_CEIL_DIV(job->queries, ATTENTION_TILE_ROWS);
  int resident = ATTENTION_RESIDENT_GROUPS(job->width, !attention_is_plain(job));
  bool holds_two_pairs = resident == 4 && (query_tiles % 2 == 0 || query_tiles > 8);
  own->query_groups = own->key_groups = 1;
  if (warpgroups <= places) {
    if (job->keys > SHORT_ROW) own->key_groups = 2;
  } else if (warpgroups <= 2 * places) {
    if (holds_two_pairs && job->keys >= LONG_ROW) own->query_groups = own->key_groups = 2;
    if (own->finite) own->key_groups = 2;
  } else if (holds_two_pairs && warpgroups > 3 * places && key_tiles >= ATTENTION_STAGES) {
    own->query_groups = 2;
  }
  own->query_tiles = op_divisor_make(OP_CEIL_DIV(query_tiles, own->query_groups));
  own->heads = op_divisor_make(job->heads);
  int tile_bytes = ATTENTION_TILE_ROWS * OP_ROUND_UP(job->width, ATTENTION_BOX_COLUMNS) * 2;
  // Short rows leave the last stage without keys. With that room, one more block may be resident.
  int tiles = own->key_groups * ATTENTION_STAGES * 2 - (key_tiles < ATTENTION_STAGES);
  own->queries_offset = ATTENTION_HEADER_BYTES + tiles * tile_bytes;
  own->shared_bytes = own->queries_offset + own->query_groups * tile_bytes;
}

// The last axis reaches any head, however many leading axes there are.
static pipit_status encode(attention_hopper_job *own, int operand) {
  const attention_job *job = &own->job;
  const attention_operand *matrix = &job->operands[operand];
  int64_t last_head = attention_offset(job, operand, job->heads - 1, 0);
  op_map_request request = {matrix->data,
                            PIPIT_FLOAT16,
                            {job->width, operand == ATTENTION_Q ? job->queries : job->keys,
                             last_head / ATTENTION_HEAD_UNIT + 1},
                            {1, matrix->row, ATTENTION_HEAD_UNIT},
                            ATTENTION_TILE_ROWS};
  return op_tensor_map_encode(&own->maps[operand], &request);
}

static pipit_status bind(op_call *call, const op_context *context) {
  attention_hopper_job *own = call->state =
      aligned_alloc(_Alignof(attention_hopper_job), sizeof *own);
  if (!own) return OP_NO_MEMORY();
  *own = (attention_hopper_job){attention_job_make(call)};
  if (skips_tiles(&own->job, &context->target)) own->finite = call->workspace;
  own->hiding_fill = attention_hiding_fill(&own->job.params);
  choose_block(own, &context->target);
  for (int i = 0; i < OP_COUNT(own->maps); i++) OP_TRY(encode(own, i));
  return PIPIT_OK;
}

const op_kernel attention_hopper = {"attention_hopper",   OP_CUDA,           supports, arrange,
                                    attention_hopper_run, ATTENTION_FACTORS, bind};
