// Cutting a product into items, each a box of pixels times a panel. A box's pixels are grouped by
// which of their taps lie on the input, so padding is neither stored nor multiplied.
#include "ops/gemm/gemm_cpu.h"

#include "ops/cpu/copy.h"

enum {
  BOX_PIXELS = 256,  // enough to pay for fetching a panel from memory
  LEAST_BOX = 24,    // to which it may shrink, so that every thread gets work
  BLOCK_K = 512,     // rows of a panel at a time: they and the next stay in the L2 cache
  CACHE_LINE = 64,
};

// ---- Packing

typedef struct pack_job {
  pipit_tensor source;
  float *panels;
} pack_job;

static void pack_panels(const void *context, int64_t first, int64_t end) {
  const pack_job *job = context;
  int last = job->source.rank - 1;
  int64_t rows = op_tensor_extent(&job->source, 0, last);
  for (int64_t column = first * GEMM_PANEL; column < end * GEMM_PANEL; column += GEMM_PANEL) {
    pipit_tensor sides[] = {job->source, job->source};
    int64_t width = OP_MIN(job->source.shape[last] - column, GEMM_PANEL);
    sides[0].shape[last] = sides[1].shape[last] = width;
    op_layout_ordered(&sides[0], (const int[]){0, 1, 2, 3, 4, 5, 6, 7}, SIMD_LANES);
    float *panel = job->panels + column * rows;
    int64_t padded = OP_ROUND_UP(width, SIMD_LANES);
    if (padded > width) memset(panel, 0, (size_t)(rows * padded) * sizeof *panel);
    op_walk walk = op_walk_make(sides, 2, OP_ALL_AXES);
    simd_copy(NULL, &walk, panel,
              (const float *)job->source.data + column * job->source.strides[last]);
  }
}

void gemm_cpu_pack(op_threads *threads, const pipit_tensor *source, float *panels) {
  int64_t count = OP_CEIL_DIV(source->shape[source->rank - 1], GEMM_PANEL);
  op_parallel(threads, count, pipit_tensor_count(source) / count / 2, pack_panels,
              &(pack_job){*source, panels});
}

static pipit_status run_packer(const op_call *call, const op_context *context) {
  gemm_cpu_pack(context->threads, &call->inputs[0], call->outputs[0].data);
  return PIPIT_OK;
}

op_packing gemm_cpu_packing(const pipit_tensor *source) {
  static const op_kernel packer = {SIMD_TEXT(SIMD_NAME(pack)), OP_CPU, .run = run_packer};
  int last = source->rank - 1;
  int64_t count = op_tensor_extent(source, 0, last) * OP_ROUND_UP(source->shape[last], SIMD_LANES);
  return (op_packing){&packer, *source, op_tensor(PIPIT_FLOAT32, 1, &count)};
}

// ---- Boxes

// How one axis is stepped along. The taps of a transposed window repeat only every stride.
typedef struct axis_steps {
  int position, source_by_position, tap, source_by_tap;
} axis_steps;

typedef struct tap_range {
  int first, count;
} tap_range;

// Output positions along an axis that have the same taps.
typedef struct span {
  int first, count;
  int source;  // the input position of the first's first tap
  tap_range taps;
} span;

typedef struct pixel_group {
  int count;
  tap_range taps[OP_WINDOW_AXES];
} pixel_group;

typedef struct pixel_box {
  int pixels, group_count;
  gemm_row rows[BOX_PIXELS];
  pixel_group groups[BOX_PIXELS];
} pixel_box;

typedef struct work {
  const gemm_cpu_job *job;
  axis_steps steps[OP_WINDOW_AXES];
  int64_t sizes[GEMM_PIXEL_AXES], boxes_along[GEMM_PIXEL_AXES];
  int64_t boxes, panels, k;  // the last over all taps
} work;

static axis_steps steps_of(const gemm_cpu_job *job, int axis) {
  int stride = job->window.stride[axis], dilation = job->window.dilation[axis];
  if (!job->transposed) return (axis_steps){1, stride, 1, dilation};
  int divisor = stride;
  for (int other = dilation, rest; other; divisor = other, other = rest) rest = divisor % other;
  return (axis_steps){stride, 1, stride / divisor, -dilation / divisor};
}

// The span that starts at `position`. It may be shorter than it could be.
static span span_at(const gemm_cpu_job *job, int axis, int position) {
  const op_window *window = &job->window;
  int stride = window->stride[axis], dilation = window->dilation[axis], size = window->input[axis];
  int first = 0, end = window->kernel[axis];
  span found = {position, 1};
  if (job->transposed) {
    for (int tap = end - 1; tap >= 0; tap--) {
      int reach = position + window->pad_begin[axis] - tap * dilation;
      if (reach < 0 || reach % stride != 0 || reach / stride >= size) continue;
      found = (span){position, 1, reach / stride, {tap, found.taps.count + 1}};
    }
    return found;
  }
  int origin = position * stride - window->pad_begin[axis];
  int room = size - 1 - origin - (end - 1) * dilation;
  if (origin >= 0 && room >= 0) return (span){position, room / stride + 1, origin, {0, end}};
  if (origin < 0) first = OP_CEIL_DIV(-origin, dilation);
  if (room < 0) end = OP_CEIL_DIV(size - origin, dilation);
  return first < end ? (span){position, 1, origin + first * dilation, {first, end - first}} : found;
}

static int find_spans(const work *w, int axis, int first, int end, span *spans) {
  int count = 0, step = w->steps[axis].position;
  for (int phase = first; phase < OP_MIN(first + step, end); phase++) {
    for (int position = phase; position < end;) {
      span next = span_at(w->job, axis, position);
      next.count = OP_MIN(next.count, end - position);
      if (position > phase && !memcmp(&next.taps, &spans[count - 1].taps, sizeof next.taps)) {
        spans[count - 1].count += next.count;
      } else {
        spans[count++] = next;
      }
      position += next.count * step;
    }
  }
  return count;
}

static gemm_row moved(gemm_row row, gemm_row by) {
  return (gemm_row){row.x + by.x, {row.to[0] + by.to[0], row.to[1] + by.to[1]}};
}

// Lists the pixels that the spans cover from `axis` inwards, and returns the list's end.
static gemm_row *add_rows(const work *w, const span *spans, int axis, gemm_row row, gemm_row *to) {
  const gemm_cpu_job *job = w->job;
  axis_steps steps = axis ? w->steps[axis - 1] : (axis_steps){1, 1};
  const span own = spans[axis];
  // Without taps nothing is read, and the offset in x should stay in range.
  int64_t x = own.taps.count ? job->x_strides[axis] : 0;
  int64_t y = job->y_strides[axis], residual = job->residual_strides[axis];
  gemm_row step = {steps.source_by_position * x, {steps.position * y, steps.position * residual}};
  row = moved(row, (gemm_row){own.source * x, {own.first * y, own.first * residual}});
  if (axis == OP_WINDOW_AXES) {
    for (int i = 0; i < own.count; i++, row = moved(row, step)) *to++ = row;
  } else {
    for (int i = 0; i < own.count; i++, row = moved(row, step))
      to = add_rows(w, spans, axis + 1, row, to);
  }
  return to;
}

static void fill_box(const work *w, int64_t index, pixel_box *box) {
  span spans[OP_WINDOW_AXES][BOX_PIXELS], chosen[GEMM_PIXEL_AXES];
  int counts[OP_WINDOW_AXES], groups = 1;
  for (int axis = OP_WINDOW_AXES; axis >= 0; index /= w->boxes_along[axis--]) {
    int64_t size = w->sizes[axis], boxes = w->boxes_along[axis];
    int first = (int)(index % boxes * size / boxes),
        end = (int)((index % boxes + 1) * size / boxes);
    if (axis == 0) chosen[0] = (span){first, end - first, first, {0, 1}};
    if (axis > 0) groups *= counts[axis - 1] = find_spans(w, axis - 1, first, end, spans[axis - 1]);
  }
  box->pixels = 0;
  box->group_count = groups;
  for (int i = 0; i < groups; i++) {
    pixel_group *group = &box->groups[i];
    for (int axis = OP_WINDOW_AXES - 1, rest = i; axis >= 0; rest /= counts[axis--]) {
      chosen[1 + axis] = spans[axis][rest % counts[axis]];
      group->taps[axis] = chosen[1 + axis].taps;
    }
    gemm_row *rows = box->rows + box->pixels;
    group->count = (int)(add_rows(w, chosen, 0, (gemm_row){0}, rows) - rows);
    box->pixels += group->count;
  }
}

// ---- Multiplying

// What a group's taps cover of a panel's rows from `first` to `end`.
static int find_runs(const work *w, const tap_range *taps, int64_t first, int64_t end,
                     gemm_run *runs) {
  const gemm_cpu_job *job = w->job;
  const int *kernel = job->window.kernel;
  int64_t apart[OP_WINDOW_AXES];
  for (int i = 0; i < OP_WINDOW_AXES; i++)
    apart[i] = w->steps[i].source_by_tap * job->x_strides[1 + i];
  // Taps that are neighbours in memory make one run, which is what few channels need.
  bool joined = !job->depthwise && apart[2] == job->tap_k && w->steps[2].tap == 1 && taps[2].count;
  int together = joined ? taps[2].count : 1, count = 0;
  for (int d = 0; d < taps[0].count; d++) {
    for (int h = 0; h < taps[1].count; h++) {
      int64_t line = (int64_t)(taps[0].first + d * w->steps[0].tap) * kernel[1] + taps[1].first +
                     h * w->steps[1].tap;
      for (int i = 0; i < taps[2].count; i += together) {
        int64_t start = (line * kernel[2] + taps[2].first + i * w->steps[2].tap) * job->tap_k;
        int64_t from = OP_MAX(start, first), to = OP_MIN(start + together * job->tap_k, end);
        if (from >= to) continue;
        runs[count++] = (gemm_run){d * apart[0] + h * apart[1] + i * apart[2] + from - start,
                                   (int)(from - first), (int)(to - from)};
      }
    }
  }
  return count;
}

static void multiply(const work *w, const pixel_box *box, int64_t batch, int64_t column) {
  const gemm_cpu_job *job = w->job;
  int64_t at[OP_WALK_OPERANDS];
  op_walk_offsets(&job->batch, batch, at);
  int columns = (int)OP_MIN(job->columns - column, GEMM_PANEL);
  int width = OP_ROUND_UP(columns, SIMD_LANES);
  const float *panel = job->panels + column * job->panel_rows + at[GEMM_B] * width;
  gemm_run runs[BLOCK_K];
  gemm_tile tile = {
      .x = job->x + at[GEMM_A] + (job->depthwise ? column : 0),
      .bias = job->bias ? job->bias + batch * job->bias_batch_stride + column : NULL,
      .addend = job->residual ? job->residual + at[GEMM_RESIDUAL] + column : NULL,
      .y = job->y + at[GEMM_OUTPUT] + column,
      .addend_lies = GEMM_TO_RESIDUAL,
      .columns = columns,
      .runs = runs,
      // While one block is used, its tiles fetch the next between them.
      .ahead_step = (uintptr_t)OP_MIN(CACHE_LINE, width * 4 * GEMM_MOST_ROWS / box->pixels + 1)};
  int64_t block = OP_CEIL_DIV(w->k, OP_CEIL_DIV(w->k, BLOCK_K));
  for (int64_t first = 0; first < w->k; first += block) {
    int64_t end = OP_MIN(first + block, w->k);
    tile.panel = panel + first * width;
    tile.ahead = (uintptr_t)(panel + end * width);
    if (end == w->k) tile.epilogue = job->epilogue;
    const gemm_row *rows = box->rows;
    for (const pixel_group *group = box->groups; group < box->groups + box->group_count; group++) {
      tile.run_count = find_runs(w, group->taps, first, end, runs);
      gemm_cpu_tiles(&tile, rows, group->count, job->depthwise);
      rows += group->count;
    }
    tile.bias = NULL;
    tile.addend = tile.y;
    tile.addend_lies = GEMM_TO_Y;
  }
}

static void do_items(const void *context, int64_t first, int64_t end) {
  const work *w = context;
  pixel_box box;
  for (int64_t item = first, filled = 0; item < end; item++) {
    int64_t index = item / w->panels % w->boxes;
    if (item == first || index != filled) fill_box(w, filled = index, &box);
    multiply(w, &box, item / w->panels / w->boxes, item % w->panels * GEMM_PANEL);
  }
}

// Returns the number of items.
static int64_t cut_boxes(work *w, int64_t pixels) {
  w->boxes = 1;
  for (int axis = OP_WINDOW_AXES; axis >= 0; axis--) {
    w->boxes *= w->boxes_along[axis] = OP_CEIL_DIV(w->sizes[axis], pixels);
    pixels /= OP_CEIL_DIV(w->sizes[axis], w->boxes_along[axis]);
  }
  return w->job->batch.count * w->boxes * w->panels;
}

// A narrow last panel makes items unequal, and then only whole boxes are alike.
static bool shares_evenly(const work *w, int64_t items, int64_t sharers) {
  bool alike = w->panels == 1 || w->job->columns % GEMM_PANEL == 0;
  return items >= 8 * sharers || (alike ? items : items / w->panels) % sharers == 0;
}

void gemm_cpu_run(const gemm_cpu_job *job, op_threads *threads) {
  work w = {job, .sizes = {job->images}, .panels = OP_CEIL_DIV(job->columns, GEMM_PANEL),
            .k = job->tap_k};
  int64_t all_pixels = job->images, sharers = op_threads_count(threads);
  for (int axis = 0; axis < OP_WINDOW_AXES; axis++) {
    w.steps[axis] = steps_of(job, axis);
    all_pixels *= w.sizes[1 + axis] = job->window.output[axis];
    w.k *= job->window.kernel[axis];
  }
  int64_t pixels = BOX_PIXELS, items = cut_boxes(&w, pixels);
  while (pixels > LEAST_BOX && !shares_evenly(&w, items, sharers)) {
    pixels = pixels * 3 / 4;
    items = cut_boxes(&w, pixels);
  }
  int64_t vectors = OP_CEIL_DIV(OP_MIN(job->columns, GEMM_PANEL), SIMD_LANES);
  op_parallel(threads, items, (all_pixels / w.boxes + 2) * (w.k + 8) * vectors / 2, do_items, &w);
}
