#include "tools/tune/choice.h"

static timed_product *recording;
static pipit_status *recording_status;
static const timed_tiling *forced;

void choice_record(timed_product *product, pipit_status *status) {
  recording = product;
  recording_status = status;
  forced = NULL;
}

void choice_force(const void *tiling) { forced = tiling; }

static bool same_tile(const portable_tiling *a, const portable_tiling *b) {
  return a->rows == b->rows && a->columns == b->columns && a->k_bytes == b->k_bytes &&
         a->warps_m == b->warps_m;
}

hopper_tiling __real_hopper_tiling_choose(const hopper_work *work, const op_target *target);
int __real_portable_tiling_choose(portable_tiling *tilings, int count, const gemm_problem *problem,
                                  op_math math, const op_target *target);

hopper_tiling __wrap_hopper_tiling_choose(const hopper_work *work, const op_target *target) {
  if (forced) return forced->hopper;
  if (recording) {
    *recording = (timed_product){COST_HOPPER, *work};
    *recording_status = timed_product_add_hopper(recording, target);
    recording = NULL;
  }
  return __real_hopper_tiling_choose(work, target);
}

int __wrap_portable_tiling_choose(portable_tiling *tilings, int count, const gemm_problem *problem,
                                  op_math math, const op_target *target) {
  for (int i = 0; forced && i < count; i++) {
    if (!same_tile(&tilings[i], &forced->portable)) continue;
    tilings[i].splits = forced->portable.splits;
    return i;
  }
  if (recording) {
    *recording = (timed_product){
        COST_PORTABLE,
        {.m = problem->m, .n = problem->n, .batches = problem->batch.count, .math = math}};
    for (int i = 0; i < count && *recording_status == PIPIT_OK; i++) {
      *recording_status = timed_product_add_portable(recording, tilings[i], target);
    }
    recording = NULL;
  }
  return __real_portable_tiling_choose(tilings, count, problem, math, target);
}
