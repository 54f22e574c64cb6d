#include "ops/gemm/hopper_tiling.h"

#define SMALL(math, ...) {false, OP_MATH_##math, __VA_ARGS__},
#define LARGE(math, ...) {true, OP_MATH_##math, __VA_ARGS__},
const hopper_shape hopper_shapes[] = {HOPPER_SMALL_SHAPES(SMALL) HOPPER_LARGE_SHAPES(LARGE)};
const int hopper_shape_count = OP_COUNT(hopper_shapes);

// Each block costs another 1024 bytes.
static int half_of_shared(const op_target *target) {
  return ((int)target->shared_memory - 1024) / 2;
}

bool hopper_tiling_complete(hopper_tiling *tiling, const hopper_work *work, const op_target *target,
                            int shared_limit) {
  const hopper_shape *shape = &hopper_shapes[tiling->shape];
  if (shape->math != work->math) return false;
  if (shape->large ? !work->storable : OP_MAX(tiling->splits, shape->teams) > work->steps)
    return false;
  if (tiling->splits > 1 && shape->teams > 1) return false;
  if (work->activates && HOPPER_CROWDED(shape->bands, shape->columns)) return false;
  tiling->down = OP_CEIL_DIV(work->m, tiling->rows << tiling->paired);
  tiling->across = OP_CEIL_DIV(work->n, shape->columns);
  tiling->stage_bytes = (tiling->rows + shape->columns) * HOPPER_ROW_BYTES;
  tiling->split_rows = OP_CEIL_DIV(tiling->rows, tiling->splits);
  int tiles = tiling->down * tiling->across * work->batches;
  // Only a tile that would leave the card idle is split, and only a card of two or more has pairs.
  if (tiling->splits > 1 && tiles > 2 * target->multiprocessors / tiling->splits) return false;
  if (tiling->paired && target->multiprocessors < 2) return false;
  int most_stages = HOPPER_MAX_STAGES, epilogue_bytes, least_ring_bytes = 0;
  if (shape->large) {
    int cluster = tiling->paired ? 2 : 1;
    // No more blocks than the busiest one's share calls for: those that keep step share their
    // loads.
    int turns = OP_CEIL_DIV(tiles, target->multiprocessors / cluster);
    tiling->blocks = OP_CEIL_DIV(tiles, turns) * cluster;
    epilogue_bytes = 4 * shape->teams * shape->groups * HOPPER_SLOTS(shape->bands, shape->columns) *
                     HOPPER_SLOT_BYTES;
  } else {
    // Unsplit sums take the stages' place. Split ones may arrive while those are still in use.
    int row_bytes = (shape->columns + HOPPER_SUM_PADDING) * (int)sizeof(float);
    tiling->blocks = tiles * tiling->splits;
    most_stages = OP_MIN(most_stages, OP_CEIL_DIV(work->steps, tiling->splits));
    epilogue_bytes = tiling->splits > 1 ? tiling->splits * tiling->split_rows * row_bytes : 0;
    least_ring_bytes = shape->teams * tiling->rows * row_bytes;
  }
  // wgmma reads all of the shape's rows, even where that takes it past the last stage.
  int overhang =
      OP_MAX(shape->groups * shape->bands * 64 * HOPPER_ROW_BYTES - tiling->stage_bytes, 0);
  // Full accuracy does not, but keeps the low parts of two steps of `b` there.
  if (shape->math == OP_MATH_FULL) overhang = 2 * shape->columns * HOPPER_ROW_BYTES;
  int room = shared_limit - HOPPER_BARRIER_BYTES - epilogue_bytes - overhang;
  tiling->stages = OP_MIN(most_stages, room / tiling->stage_bytes);
  // A stage that is used again stays with its team.
  if (!shape->large && tiling->stages * tiling->splits < work->steps)
    tiling->stages -= tiling->stages % shape->teams;
  tiling->epilogue_offset =
      HOPPER_BARRIER_BYTES +
      OP_MAX(tiling->stages * tiling->stage_bytes + overhang, OP_ROUND_UP(least_ring_bytes, 1024));
  // Large tiles that fill the card cannot start until the kernel before them ends.
  bool late = shape->large && 2 * tiling->blocks > target->multiprocessors;
  tiling->early_steps = late ? 1 : tiling->stages;
  // The ring must let a group get that far ahead, but not so far that it hands over twice.
  tiling->staggered = shape->large && OP_MIN(tiling->stages, work->steps) > HOPPER_STAGGER_STEPS &&
                      tiling->stages <= work->steps + HOPPER_STAGGER_STEPS;
  tiling->shared_bytes = tiling->epilogue_offset + epilogue_bytes;
  return tiling->stages >= OP_MIN(most_stages, 2) && tiling->shared_bytes <= shared_limit;
}

// The estimates are in nanoseconds. Their constants are a fit to the times of every tiling on about
// 130 products, with dependent launch and with cold weights for the small ones.
static double small_time(const hopper_tiling *tiling, const hopper_work *work,
                         const op_target *target) {
  const hopper_shape *shape = &hopper_shapes[tiling->shape];
  // Clusters leave some multiprocessors over.
  int usable = target->multiprocessors - (tiling->splits > 2 ? target->multiprocessors / 11 : 0);
  int turns = OP_CEIL_DIV(tiling->blocks, usable), steps = OP_CEIL_DIV(work->steps, tiling->splits);
  // Two blocks on a multiprocessor hide each other's waits, and those of the next kernel.
  bool two = tiling->shared_bytes <= half_of_shared(target) &&
             HOPPER_TWO_FIT(shape->math, shape->groups, shape->columns);
  int waves = two ? OP_CEIL_DIV(turns, 2) : turns;
  bool full = work->math == OP_MATH_FULL, refills = steps > tiling->stages;
  double busy = fmin((double)tiling->blocks / target->multiprocessors, 1);
  double results = tiling->rows * shape->columns / 1000.0;
  double multiplying = (full ? 4.1 : 0.79) * shape->groups * shape->columns * turns +
                       (full ? 193.0 : 110.0) / shape->teams * waves;
  double loading = tiling->stage_bytes / 1024.0 * (5.7 + 3.3 * busy) * turns;
  // Weights that few tiles share come from further than L2.
  double waiting = refills ? (931.0 + 200.0 / tiling->down) / tiling->stages * waves : 0;
  double adding = tiling->splits > 1 ? 162 + 68 * results + 120 * tiling->splits : 0;
  return 142 + (841 + (two ? 0 : 162)) * busy + steps * fmax(fmax(multiplying, loading), waiting) +
         waves * (710 + (refills ? 36 : 0) + adding) + turns * 177 * results / tiling->splits;
}

static double large_time(const hopper_tiling *tiling, const hopper_work *work,
                         const op_target *target) {
  const hopper_shape *shape = &hopper_shapes[tiling->shape];
  int turns =
      OP_CEIL_DIV(tiling->down * tiling->across * work->batches, tiling->blocks >> tiling->paired);
  double busy = (double)tiling->blocks / target->multiprocessors;
  double results = tiling->rows * shape->columns / 1000.0;
  double multiplying = 2.3 * tiling->rows * shape->columns / 128 + 39;
  double loading = 9.0 * busy * (tiling->rows + shape->columns) / 8;
  double step =
      fmax(fmax(multiplying, loading), 1950.0 / tiling->stages) * (tiling->paired ? 0.97 : 1);
  double finishing = 487 + 95 * results;
  double time = 1000 + (tiling->paired ? 629 : 0) + finishing + step * turns * work->steps +
                (turns - 1) * finishing * (shape->teams > 1 ? 0.94 : 1);
  // A long product is held back by the card's power, which an idle multiprocessor does not draw.
  double energy = (14.7 * results + 0.63 * (tiling->rows + shape->columns)) * work->steps *
                  (tiling->paired ? 2 * 0.97 : 1) * tiling->down * tiling->across * work->batches;
  return fmax(time, energy / target->multiprocessors);
}

typedef struct search {
  const hopper_work *work;
  const op_target *target;
  hopper_tiling best;
  double time;
} search;

static void consider(search *search, hopper_tiling tiling, int shared_limit) {
  if (!hopper_tiling_complete(&tiling, search->work, search->target, shared_limit)) return;
  double time = (hopper_shapes[tiling.shape].large ? large_time : small_time)(&tiling, search->work,
                                                                              search->target);
  if (time >= search->time) return;
  search->best = tiling;
  search->time = time;
}

hopper_tiling hopper_tiling_choose(const hopper_work *work, const op_target *target) {
  static const int splits[] = {1, 2, 3, 4, 6, HOPPER_MAX_SPLITS};
  search search = {work, target, .time = INFINITY};
  for (int index = 0; index < hopper_shape_count; index++) {
    const hopper_shape *shape = &hopper_shapes[index];
    int rows = shape->groups * shape->bands * 64;
    if (shape->large) {
      consider(&search, (hopper_tiling){index, rows, 1, false}, (int)target->shared_memory);
      consider(&search, (hopper_tiling){index, rows, 1, true}, (int)target->shared_memory);
      continue;
    }
    for (int most = rows; most >= (shape->groups == 1 ? 32 : rows); most /= 2) {
      int even = OP_ROUND_UP(OP_CEIL_DIV(work->m, OP_CEIL_DIV(work->m, most)), 8);
      for (int i = 0; i < OP_COUNT(splits); i++) {
        consider(&search, (hopper_tiling){index, even, splits[i]}, half_of_shared(target));
        consider(&search, (hopper_tiling){index, even, splits[i]}, (int)target->shared_memory);
      }
    }
  }
  return search.best;
}
