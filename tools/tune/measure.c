#include "tools/tune/measure.h"

#if PIPIT_WITH_CUDA
#include <errno.h>
#include <stdlib.h>

#include "engine/runtime/device.h"
#include "ops/cuda/error.h"
#include "tools/compare/trial.h"
#include "tools/tune/choice.h"
#include "tools/tune/timings_file.h"

// That are timed in turns. Each has its own output and weights on the card.
#define TILINGS_AT_ONCE 8

typedef struct session {
  rig *rig;
  timed_card card;
  int best;
  FILE *file;
} session;

static pipit_status describe_card(int index, timed_card *card) {
  _Static_assert(sizeof card->name >= DEVICE_NAME_SIZE, "the card's name must fit");
  OP_TRY(device_describe(index, &card->target, card->name));
  int kilohertz = 0;
  OP_TRY(op_cuda_status(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrClockRate, index),
                        "reading the card's clock"));
  card->megahertz = kilohertz / 1000;
  return PIPIT_OK;
}

// conv_gather shares the portable GEMM's model, but its slow loader would spoil the fit.
static bool is_modelled(const op_kernel *kernel) {
  static const char *const names[] = {"matmul_hopper", "conv_hopper", "matmul_mma",
                                      "conv_mma",      "matmul_wmma", "conv_wmma"};
  for (int i = 0; i < OP_COUNT(names); i++) {
    if (!strcmp(kernel->name, names[i])) return true;
  }
  return false;
}

// Only the kernel knows how it lays the problem out, so it runs once to show its candidates.
static pipit_status find_tilings(const session *s, const problem *p, const op_kernel *kernel,
                                 timed_product *product) {
  trial_result result = {0};
  pipit_status recorded = PIPIT_OK;
  choice_record(product, &recorded);
  pipit_status status = trial_run_variants(s->rig, p, &(trial_variant){kernel, true}, 1, &result);
  choice_record(NULL, NULL);
  OP_TRY(status);
  OP_TRY(recorded);
  if (!product->count)
    fprintf(stderr, "  %s was left out: %s\n", kernel->name, result.rows->reason);
  timed_product_rank(product, &s->card);
  product->count = OP_MIN(product->count, s->best);
  return PIPIT_OK;
}

static pipit_status time_tilings(const session *s, const problem *p, const op_kernel *kernel,
                                 timed_tiling *tilings, int count) {
  trial_variant variants[TILINGS_AT_ONCE];
  for (int i = 0; i < count; i++) {
    variants[i] = (trial_variant){kernel, true, choice_force, &tilings[i]};
  }
  trial_result result = {0};
  pipit_status status = trial_run_variants(s->rig, p, variants, count, &result);
  choice_force(NULL);
  OP_TRY(status);
  for (int i = 0; i < count; i++) {
    const trial_row *row = &result.rows[i];
    OP_REQUIRE(row->state != TRIAL_WRONG, "a tiling of %s is wrong on %s: %s", kernel->name,
               p->name, row->reason);
    if (row->state == TRIAL_TIMED) {
      tilings[i].ns = llround(1e3 * row->us);
    } else {
      fprintf(stderr, "  a tiling of %s was left out: %s\n", kernel->name, row->reason);
    }
  }
  return PIPIT_OK;
}

static pipit_status measure_kernel(const session *s, const problem *p, const op_kernel *kernel) {
  timed_product product = {0};
  pipit_status status = find_tilings(s, p, kernel, &product);
  for (int first = 0; first < product.count && status == PIPIT_OK; first += TILINGS_AT_ONCE) {
    status = time_tilings(s, p, kernel, product.tilings + first,
                          OP_MIN(product.count - first, TILINGS_AT_ONCE));
  }
  if (status == PIPIT_OK && product.count) timings_write_product(s->file, p->name, &product);
  free(product.tilings);
  return status;
}

static pipit_status measure_all(const session *s, const problem *problems, int count,
                                const char *path) {
  timings_write_card(s->file, &s->card);
  for (int i = 0; i < count; i++) {
    const problem *p = &problems[i];
    fprintf(stderr, "%d of %d: %s %s\n", i + 1, count, math_names[p->math], p->name);
    const op_kernel *kernels[COMPARE_MOST_KERNELS], *chosen = NULL;
    int kernel_count = compare_kernels(p, &s->card.target, false, kernels, &chosen);
    for (int k = 0; k < kernel_count; k++) {
      if (is_modelled(kernels[k])) OP_TRY(measure_kernel(s, p, kernels[k]));
    }
    // A run that is interrupted leaves a file that can be fitted.
    OP_REQUIRE(fflush(s->file) == 0, "cannot write %s: %s", path, strerror(errno));
  }
  return PIPIT_OK;
}

pipit_status measure_problems(int device_index, const problem *problems, int count, int best,
                              const char *path) {
  session s = {.best = best};
  OP_TRY(describe_card(device_index, &s.card));
  s.file = fopen(path, "w");
  OP_REQUIRE(s.file, "cannot write %s: %s", path, strerror(errno));
  pipit_status status = rig_open(device_index, false, &s.rig);
  if (status == PIPIT_OK) status = measure_all(&s, problems, count, path);
  rig_close(s.rig);
  fclose(s.file);
  return status;
}
#else
pipit_status measure_problems(int device_index, const problem *problems, int count, int best,
                              const char *path) {
  return OP_FAIL(PIPIT_DEVICE_ERROR, "no GPU: measuring needs a build with the CUDA Toolkit");
}
#endif
