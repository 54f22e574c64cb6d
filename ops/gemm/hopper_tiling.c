#include "ops/gemm/hopper_tiling.h"

#define SMALL(math, ...) {false, OP_MATH_##math, __VA_ARGS__},
#define LARGE(math, ...) {true, OP_MATH_##math, __VA_ARGS__},
const hopper_shape hopper_shapes[] = {
    HOPPER_SMALL_HALF_SHAPES(SMALL) HOPPER_SMALL_FLOAT_SHAPES(SMALL) HOPPER_LARGE_SHAPES(LARGE)};
const int hopper_shape_count = OP_COUNT(hopper_shapes);

// Each block costs another 1024 bytes.
static int half_of_shared(const op_target *target) {
  return ((int)target->shared_memory - 1024) / 2;
}

bool hopper_tiling_complete(hopper_tiling *tiling, const hopper_work *work, const op_target *target,
                            int shared_limit) {
  const hopper_shape *shape = &hopper_shapes[tiling->shape];
  if (shape->math != work->math) return false;
  if (shape->large ? !work->storable : OP_MAX(tiling->splits, shape->consumers) > work->k_tiles)
    return false;
  if (tiling->splits > 1 && shape->consumers > 1) return false;
  if (work->activates && HOPPER_CROWDED(shape->m_blocks, shape->columns)) return false;
  tiling->down = OP_CEIL_DIV(work->m, tiling->rows << tiling->paired);
  tiling->across = OP_CEIL_DIV(work->n, shape->columns);
  tiling->stage_bytes = (tiling->rows + shape->columns) * HOPPER_ROW_BYTES;
  tiling->split_rows = OP_CEIL_DIV(tiling->rows, tiling->splits);
  int tiles = tiling->down * tiling->across * work->batches;
  // Only a tile that would leave the card idle is split, and only a card of two or more has pairs.
  if (tiling->splits > 1 && tiles > 2 * target->multiprocessors / tiling->splits) return false;
  if (tiling->paired && target->multiprocessors < 2) return false;
  if (tiling->splits << tiling->paired > target->largest_cluster) return false;
  int most_stages = HOPPER_MAX_STAGES, epilogue_bytes, partial_bytes = 0;
  if (shape->large) {
    int cluster = tiling->paired ? 2 : 1;
    // No more blocks than the busiest one's share calls for: those that keep in step share their
    // loads.
    int waves = OP_CEIL_DIV(tiles, target->multiprocessors / cluster);
    tiling->blocks = OP_CEIL_DIV(tiles, waves) * cluster;
    epilogue_bytes = 4 * shape->consumers * shape->warpgroups *
                     HOPPER_STORE_STAGES(shape->m_blocks, shape->columns) *
                     HOPPER_STORE_STAGE_BYTES;
  } else {
    // Partial results take the stages' place, unless another block may send them sooner.
    int row_bytes = (shape->columns + HOPPER_PARTIAL_PADDING) * (int)sizeof(float);
    tiling->blocks = tiles * tiling->splits;
    most_stages = OP_MIN(most_stages, OP_CEIL_DIV(work->k_tiles, tiling->splits));
    epilogue_bytes = tiling->splits > 1 ? tiling->splits * tiling->split_rows * row_bytes : 0;
    partial_bytes = shape->consumers * tiling->rows * row_bytes;
  }
  // wgmma reads all of the shape's rows, even where that takes it past the last stage.
  int overhang =
      OP_MAX(shape->warpgroups * shape->m_blocks * 64 * HOPPER_ROW_BYTES - tiling->stage_bytes, 0);
  // Full accuracy does not, but keeps the low parts of two K tiles of `b` there.
  if (shape->math == OP_MATH_FULL) overhang = 2 * shape->columns * HOPPER_ROW_BYTES;
  int room = shared_limit - HOPPER_BARRIER_BYTES - epilogue_bytes - overhang;
  tiling->stages = OP_MIN(most_stages, room / tiling->stage_bytes);
  // A stage that is used again stays with its consumer.
  if (!shape->large && tiling->stages * tiling->splits < work->k_tiles)
    tiling->stages -= tiling->stages % shape->consumers;
  tiling->epilogue_offset =
      HOPPER_BARRIER_BYTES +
      OP_MAX(tiling->stages * tiling->stage_bytes + overhang, OP_ROUND_UP(partial_bytes, 1024));
  // Large tiles that fill the card cannot start until the kernel before them ends.
  bool late = shape->large && 2 * tiling->blocks > target->multiprocessors;
  tiling->prologue_k_tiles = late ? 1 : tiling->stages;
  // The pipeline must let a warpgroup get that far ahead, but not so far that it hands over twice.
  tiling->staggered = shape->large &&
                      OP_MIN(tiling->stages, work->k_tiles) > HOPPER_STAGGER_K_TILES &&
                      tiling->stages <= work->k_tiles + HOPPER_STAGGER_K_TILES;
  tiling->shared_bytes = tiling->epilogue_offset + epilogue_bytes;
  return tiling->stages >= OP_MIN(most_stages, 2) && tiling->shared_bytes <= shared_limit;
}

static double small_ns(const hopper_tiling *tiling, const hopper_work *work,
                       const op_target *target, const gemm_costs *c) {
  const hopper_shape *shape = &hopper_shapes[tiling->shape];
  int usable = gemm_usable_multiprocessors(target->multiprocessors, tiling->splits);
  int blocks_each = OP_CEIL_DIV(tiling->blocks, usable),
      k_tiles = OP_CEIL_DIV(work->k_tiles, tiling->splits);
  // Two blocks on a multiprocessor hide each other's waits, and those of the next kernel.
  bool two = tiling->shared_bytes <= half_of_shared(target) &&
             HOPPER_TWO_FIT(shape->math, shape->warpgroups, shape->columns);
  int waves = two ? OP_CEIL_DIV(blocks_each, 2) : blocks_each;
  bool fp32 = work->math == OP_MATH_FULL, refills = k_tiles > tiling->stages;
  double busy = fmin((double)tiling->blocks / target->multiprocessors, 1);
  double kresults = tiling->rows * shape->columns / 1000.0;
  // A K tile takes the longest of these three.
  double multiplying =
      (fp32 ? c->small_mma_fp32_ns_per_column : c->small_mma_ns_per_column) * shape->warpgroups *
          shape->columns * blocks_each +
      (fp32 ? c->small_k_tile_fp32_ns : c->small_k_tile_ns) / shape->consumers * waves;
  double loading = tiling->stage_bytes / 1024.0 *
                   (c->small_load_ns_per_kib + c->small_load_busy_ns_per_kib * busy) * blocks_each;
  double latency = c->small_load_latency_ns + c->small_load_unshared_ns / tiling->down;
  double waiting = refills ? latency / tiling->stages * waves : 0;
  double splitting = c->small_split_ns + c->small_split_ns_per_kresult * kresults +
                     c->small_split_ns_per_block * tiling->splits;
  return c->small_launch_ns + (c->small_fill_ns + (two ? 0 : c->small_fill_alone_ns)) * busy +
         k_tiles * fmax(fmax(multiplying, loading), waiting) +
         waves * (c->small_wave_ns + (refills ? c->small_wave_refill_ns : 0) +
                  (tiling->splits > 1 ? splitting : 0)) +
         blocks_each * c->small_store_ns_per_kresult * kresults / tiling->splits;
}

static double large_ns(const hopper_tiling *tiling, const hopper_work *work,
                       const op_target *target, const gemm_costs *c) {
  const hopper_shape *shape = &hopper_shapes[tiling->shape];
  int tiles = tiling->down * tiling->across * work->batches << tiling->paired;
  int waves = OP_CEIL_DIV(tiles, tiling->blocks);
  double busy = (double)tiling->blocks / target->multiprocessors;
  double kresults = tiling->rows * shape->columns / 1000.0,
         pairing = tiling->paired ? c->large_pair_factor : 1;
  double multiplying = c->large_mma_ns_per_kresult * kresults + c->large_k_tile_ns;
  double loading = c->large_load_ns_per_kib * busy * tiling->stage_bytes / 1024;
  double k_tile =
      fmax(fmax(multiplying, loading), c->large_load_latency_ns / tiling->stages) * pairing;
  double epilogue = c->large_epilogue_ns + c->large_epilogue_ns_per_kresult * kresults;
  double time = c->large_launch_ns + (tiling->paired ? c->large_pair_launch_ns : 0) + epilogue +
                k_tile * waves * work->k_tiles +
                (waves - 1) * epilogue * (shape->consumers > 1 ? c->large_ping_pong_factor : 1);
  // A long product is held back by the card's power, which an idle multiprocessor does not draw.
  double power = c->large_power_ns_per_kresult * kresults +
                 c->large_power_ns_per_row * (tiling->rows + shape->columns);
  return fmax(time, power * pairing * work->k_tiles * tiles / target->multiprocessors);
}

double hopper_tiling_ns(const hopper_tiling *tiling, const hopper_work *work,
                        const op_target *target, const gemm_costs *costs) {
  return (hopper_shapes[tiling->shape].large ? large_ns : small_ns)(tiling, work, target, costs);
}

void hopper_tilings_visit(const hopper_work *work, const op_target *target,
                          void (*visit)(void *, const hopper_tiling *), void *context) {
  static const int splits[] = {1, 2, 3, 4, 6, HOPPER_MAX_SPLITS};
  const int limits[] = {half_of_shared(target), (int)target->shared_memory};
  for (int index = 0; index < hopper_shape_count; index++) {
    const hopper_shape *shape = &hopper_shapes[index];
    int rows = shape->warpgroups * shape->m_blocks * 64;
    for (int paired = 0; shape->large && paired < 2; paired++) {
      hopper_tiling tiling = {index, rows, 1, paired};
      if (hopper_tiling_complete(&tiling, work, target, limits[1])) visit(context, &tiling);
    }
    for (int most = rows; !shape->large && most >= (shape->warpgroups == 1 ? 32 : rows);
         most /= 2) {
      int even = OP_ROUND_UP(OP_CEIL_DIV(work->m, OP_CEIL_DIV(work->m, most)), 8);
      for (int i = 0; i < 2 * OP_COUNT(splits); i++) {
        hopper_tiling tiling = {index, even, splits[i / 2]};
        if (hopper_tiling_complete(&tiling, work, target, limits[i % 2])) visit(context, &tiling);
      }
    }
  }
}

typedef struct search {
  const hopper_work *work;
  const op_target *target;
  double least_ns;
  hopper_tiling best;
} search;

static void consider(void *context, const hopper_tiling *tiling) {
  search *s = context;
  double ns = hopper_tiling_ns(tiling, s->work, s->target, &gemm_fitted_costs);
  if (ns < s->least_ns) *s = (search){s->work, s->target, ns, *tiling};
}

hopper_tiling hopper_tiling_choose(const hopper_work *work, const op_target *target) {
  search s = {work, target, INFINITY};
  hopper_tilings_visit(work, target, consider, &s);
  return s.best;
}
