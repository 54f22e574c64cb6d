// Offsets in the arena. Each buffer takes the tightest gap that its lifetime allows. They take
// their turns in time order, and again with the largest first, which wins a tie.
#include <stdlib.h>

#include "engine/plan/stages.h"

// No sum of sizes may pass this, so none overflows.
#define ARENA_LIMIT ((size_t)1 << 46)
#define GAP_CLASSES 64  // by the power of two
// These two keep the time nearly linear in the number of buffers.
#define GAPS_SEARCHED 32
#define MOST_MEAN_OVERLAPS 64

typedef struct tenant {
  plan_buffer *buffer;
  size_t bytes, offset;
  // In time order: its neighbours in the arena, and its entry among those with a like gap above.
  struct tenant *below, *above;
  LIST_ENTRY(tenant) like_gaps;
  // By size.
  int outlived_by;  // the nearest earlier tenant that is in use for longer, or -1
  bool placed;
} tenant;

typedef LIST_HEAD(, tenant) gap_list;

static int earlier_first(const void *a, const void *b) {
  const plan_buffer *x = ((const tenant *)a)->buffer, *y = ((const tenant *)b)->buffer;
  return x->first != y->first ? x->first - y->first : (x > y) - (x < y);
}

static int sooner_free_first(const void *a, const void *b) {
  const tenant *x = *(tenant *const *)a, *y = *(tenant *const *)b;
  if (x->buffer->last != y->buffer->last) return x->buffer->last < y->buffer->last ? -1 : 1;
  return (x > y) - (x < y);
}

static int larger_first(const void *a, const void *b) {
  const tenant *x = *(tenant *const *)a, *y = *(tenant *const *)b;
  if (x->bytes != y->bytes) return x->bytes < y->bytes ? 1 : -1;
  return (x > y) - (x < y);
}

static int lower_first(const void *a, const void *b) {
  size_t x = (*(tenant *const *)a)->offset, y = (*(tenant *const *)b)->offset;
  return (x > y) - (x < y);
}

// ---- In time order

// The highest tenant has all the room that is left.
static size_t gap_above(const tenant *t) {
  return t->above ? t->above->offset - t->offset - t->bytes : SIZE_MAX;
}

static int class_of(size_t bytes) { return GAP_CLASSES - 1 - __builtin_clzll(bytes | 1); }

static void make_neighbours(gap_list *gaps, tenant *below, tenant *above) {
  if (below->like_gaps.le_prev) LIST_REMOVE(below, like_gaps);
  below->above = above;
  if (above) above->below = below;
  LIST_INSERT_HEAD(&gaps[class_of(gap_above(below))], below, like_gaps);
}

static tenant *below_tightest_gap(const gap_list *gaps, size_t bytes) {
  tenant *best = NULL;
  for (int size_class = class_of(bytes); !best; size_class++) {
    tenant *t = LIST_FIRST(&gaps[size_class]);
    for (int i = 0; t && i < GAPS_SEARCHED; i++, t = LIST_NEXT(t, like_gaps)) {
      if (gap_above(t) >= bytes && (!best || gap_above(t) < gap_above(best))) best = t;
    }
  }
  return best;
}

// Returns the arena's size, and counts the pairs of tenants that are in use together.
static size_t place_in_time_order(tenant *tenants, int count, tenant **leaving, int64_t *overlaps) {
  qsort(leaving, (size_t)count, sizeof *leaving, sooner_free_first);
  gap_list gaps[GAP_CLASSES] = {0};
  tenant floor = {0};
  make_neighbours(gaps, &floor, NULL);
  size_t end = 0;
  for (int i = 0, gone = 0; i < count && end <= ARENA_LIMIT; i++) {
    tenant *own = &tenants[i];
    for (; gone < i && leaving[gone]->buffer->last < own->buffer->first; gone++) {
      LIST_REMOVE(leaving[gone], like_gaps);
      make_neighbours(gaps, leaving[gone]->below, leaving[gone]->above);
    }
    *overlaps += i - gone;
    tenant *below = below_tightest_gap(gaps, own->bytes);
    own->buffer->offset = own->offset = below->offset + below->bytes;
    make_neighbours(gaps, own, below->above);
    make_neighbours(gaps, below, own);
    end = OP_MAX(end, own->offset + own->bytes);
  }
  return end;
}

// ---- By size

// Lists the placed tenants that are in use together with tenants[index], without visiting all.
static int find_overlapping(tenant *tenants, int count, int index, tenant **overlapping) {
  const plan_buffer *own = tenants[index].buffer;
  int found = 0;
  for (int i = index + 1; i < count && tenants[i].buffer->first <= own->last; i++) {
    if (tenants[i].placed) overlapping[found++] = &tenants[i];
  }
  for (int i = index - 1; i >= 0;) {
    bool overlaps = tenants[i].buffer->last >= own->first;
    if (overlaps && tenants[i].placed) overlapping[found++] = &tenants[i];
    i = overlaps ? i - 1 : tenants[i].outlived_by;
  }
  return found;
}

static size_t tightest_gap(tenant **overlapping, int count, size_t bytes) {
  qsort(overlapping, (size_t)count, sizeof *overlapping, lower_first);
  size_t end = 0, best = SIZE_MAX, best_gap = SIZE_MAX;
  for (int i = 0; i < count; i++) {
    size_t offset = overlapping[i]->offset;
    if (offset >= end + bytes && offset - end < best_gap) {
      best = end;
      best_gap = offset - end;
    }
    end = OP_MAX(end, offset + overlapping[i]->bytes);
  }
  return OP_MIN(best, end);
}

// Returns the arena's size. The buffers keep the offsets that they have.
static size_t place_by_size(tenant *tenants, int count, tenant **order, tenant **overlapping) {
  for (int i = 0; i < count; i++) {
    int longer = i - 1;
    while (longer >= 0 && tenants[longer].buffer->last <= tenants[i].buffer->last) {
      longer = tenants[longer].outlived_by;
    }
    tenants[i].outlived_by = longer;
  }
  qsort(order, (size_t)count, sizeof *order, larger_first);
  size_t end = 0;
  for (int i = 0; i < count && end <= ARENA_LIMIT; i++) {
    tenant *own = order[i];
    int found = find_overlapping(tenants, count, (int)(own - tenants), overlapping);
    own->offset = tightest_gap(overlapping, found, own->bytes);
    own->placed = true;
    end = OP_MAX(end, own->offset + own->bytes);
  }
  return end;
}

static pipit_status place(plan *p, tenant *tenants, tenant **order, tenant **overlapping) {
  int count = 0;
  for (plan_buffer *buffer = p->buffers; buffer < p->buffers + p->buffer_count; buffer++) {
    if (buffer->storage != PLAN_ARENA || buffer->bytes == 0) continue;
    order[count] = &tenants[count];
    tenants[count++] = (tenant){buffer, OP_ROUND_UP(buffer->bytes, PLAN_ALIGNMENT)};
  }
  qsort(tenants, (size_t)count, sizeof *tenants, earlier_first);
  int64_t overlaps = 0;
  p->arena_bytes = place_in_time_order(tenants, count, order, &overlaps);
  if (p->arena_bytes > ARENA_LIMIT) {
    return OP_FAIL(PIPIT_OUT_OF_MEMORY, "the model's tensors need more than 64 TiB at once");
  }
  if (overlaps > (int64_t)count * MOST_MEAN_OVERLAPS) return PIPIT_OK;
  size_t by_size = place_by_size(tenants, count, order, overlapping);
  if (by_size > p->arena_bytes) return PIPIT_OK;
  p->arena_bytes = by_size;
  for (int i = 0; i < count; i++) tenants[i].buffer->offset = tenants[i].offset;
  return PIPIT_OK;
}

pipit_status plan_place_buffers(plan *p) {
  size_t count = (size_t)p->buffer_count + 1;
  tenant *tenants = calloc(count, sizeof *tenants);
  tenant **lists = calloc(2 * count, sizeof *lists);
  pipit_status status = tenants && lists ? place(p, tenants, lists, lists + count) : OP_NO_MEMORY();
  free(lists);
  free(tenants);
  return status;
}

pipit_status plan_count_live(plan *p) {
  int steps = p->run.count;
  size_t *changes = calloc((size_t)steps + 2, sizeof *changes);
  if (!changes) return OP_NO_MEMORY();
  for (const plan_buffer *buffer = p->buffers; buffer < p->buffers + p->buffer_count; buffer++) {
    if (buffer->storage != PLAN_ARENA || buffer->bytes == 0) continue;
    changes[OP_MAX(buffer->first, 0)] += buffer->bytes;
    changes[OP_MIN(buffer->last, steps) + 1] -= buffer->bytes;
  }
  size_t live = 0;
  for (int i = 0; i <= steps; i++) {
    live += changes[i];
    p->live_bytes = OP_MAX(p->live_bytes, live);
  }
  free(changes);
  return PIPIT_OK;
}
