#include "tools/tune/timings.h"

#include <stdlib.h>

const char *const cost_model_names[] = {[COST_HOPPER] = "hopper", [COST_PORTABLE] = "portable"};
const char *const math_names[] = {
    [OP_MATH_FULL] = "fp32", [OP_MATH_TF32] = "tf32", [OP_MATH_FP16] = "fp16"};

pipit_status timed_product_add(timed_product *product, timed_tiling tiling) {
  timed_tiling *tilings = realloc(product->tilings, (product->count + 1) * sizeof *tilings);
  if (!tilings) return OP_NO_MEMORY();
  product->tilings = tilings;
  tilings[product->count++] = tiling;
  return PIPIT_OK;
}

int timed_product_find_hopper(const timed_product *product, const hopper_tiling *tiling) {
  for (int i = 0; i < product->count; i++) {
    const hopper_tiling *known = &product->tilings[i].hopper;
    if (known->shape == tiling->shape && known->rows == tiling->rows &&
        known->splits == tiling->splits && known->paired == tiling->paired &&
        known->stages == tiling->stages) {
      return i;
    }
  }
  return -1;
}

typedef struct collection {
  timed_product *product;
  pipit_status status;
} collection;

static void collect(void *context, const hopper_tiling *tiling) {
  collection *c = context;
  if (c->status != PIPIT_OK || timed_product_find_hopper(c->product, tiling) >= 0) return;
  c->status = timed_product_add(c->product, (timed_tiling){.hopper = *tiling});
}

pipit_status timed_product_add_hopper(timed_product *product, const op_target *target) {
  collection c = {product, PIPIT_OK};
  hopper_tilings_visit(&product->work, target, collect, &c);
  return c.status;
}

static gemm_problem portable_problem(const hopper_work *work) {
  return (gemm_problem){.m = work->m, .n = work->n, .batch.count = work->batches};
}

pipit_status timed_product_add_portable(timed_product *product, portable_tiling tile,
                                        const op_target *target) {
  gemm_problem problem = portable_problem(&product->work);
  for (tile.splits = 0; (tile.splits = portable_next_splits(&tile, &problem, target));) {
    OP_TRY(timed_product_add(product, (timed_tiling){.portable = tile}));
  }
  return PIPIT_OK;
}

double expected_ns(const timed_card *card, const timed_product *product, int tiling,
                   const gemm_costs *costs) {
  const timed_tiling *timed = &product->tilings[tiling];
  if (product->model == COST_HOPPER) {
    return hopper_tiling_ns(&timed->hopper, &product->work, &card->target, costs);
  }
  gemm_problem problem = portable_problem(&product->work);
  return portable_tiling_cycles(&timed->portable, &problem, product->work.math, &card->target,
                                costs) *
         1e3 / card->megahertz;
}

void timed_product_rank(timed_product *product, const timed_card *card) {
  for (int sorted = 1; sorted < product->count; sorted++) {
    double ns = expected_ns(card, product, sorted, &gemm_fitted_costs);
    timed_tiling next = product->tilings[sorted];
    int place = sorted;
    for (; place > 0 && expected_ns(card, product, place - 1, &gemm_fitted_costs) > ns; place--) {
      product->tilings[place] = product->tilings[place - 1];
    }
    product->tilings[place] = next;
  }
}

pipit_status timings_add(timings *all, timed_product product) {
  timed_product *products = realloc(all->products, (all->count + 1) * sizeof *products);
  if (!products) return OP_NO_MEMORY();
  all->products = products;
  products[all->count++] = product;
  return PIPIT_OK;
}

void timings_free(timings *all) {
  for (int i = 0; i < all->count; i++) free(all->products[i].tilings);
  free(all->products);
  *all = (timings){0};
}
