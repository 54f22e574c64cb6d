// The times of products' tilings on one card, and what the cost models expect of them.
#ifndef TOOLS_TUNE_TIMINGS_H
#define TOOLS_TUNE_TIMINGS_H

#include "ops/gemm/hopper_tiling.h"
#include "ops/gemm/portable_tiling.h"

typedef enum cost_model { COST_HOPPER, COST_PORTABLE, COST_MODEL_COUNT } cost_model;

extern const char *const cost_model_names[COST_MODEL_COUNT];
extern const char *const math_names[OP_MATH_FP16 + 1];  // as --precision has them

typedef struct timed_card {
  char name[256];
  op_target target;
  int megahertz;  // turns the portable GEMM's cycles into time
} timed_card;

typedef struct timed_tiling {
  union {
    hopper_tiling hopper;
    portable_tiling portable;
  };
  int64_t ns;  // 0 until it is measured
} timed_tiling;

// One problem on one kernel. Free `tilings`.
typedef struct timed_product {
  cost_model model;
  hopper_work work;  // the portable GEMM's model reads only m, n, batches and math
  timed_tiling *tilings;
  int count;
} timed_product;

typedef struct timings {
  timed_card card;
  timed_product *products;
  int count;
} timings;

PIPIT_MUST_USE pipit_status timed_product_add(timed_product *product, timed_tiling tiling);
// These add, once each, the tilings that the library would choose among.
PIPIT_MUST_USE pipit_status timed_product_add_hopper(timed_product *product,
                                                     const op_target *target);
PIPIT_MUST_USE pipit_status timed_product_add_portable(timed_product *product, portable_tiling tile,
                                                       const op_target *target);
// Puts first the tilings that the committed constants expect to be quickest. Equals keep their
// order, so the first is the library's choice.
void timed_product_rank(timed_product *product, const timed_card *card);
// The index of the tiling with the same shape, rows, splits, pairing and stages, or -1.
int timed_product_find_hopper(const timed_product *product, const hopper_tiling *tiling);

double expected_ns(const timed_card *card, const timed_product *product, int tiling,
                   const gemm_costs *costs);

// Takes over the product's tilings, unless it fails.
PIPIT_MUST_USE pipit_status timings_add(timings *all, timed_product product);
void timings_free(timings *all);

#endif  // TOOLS_TUNE_TIMINGS_H
