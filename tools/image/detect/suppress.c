// Non-maximum suppression.
#include <stdlib.h>

#include "tools/image/detect/candidates.h"

static int best_first(const void *first, const void *second) {
  const candidate *a = first, *b = second;
  if (a->score != b->score) return a->score < b->score ? 1 : -1;
  return a->row != b->row ? a->row - b->row : a->index - b->index;
}

static float area(const candidate *box) {
  return (box->right - box->left) * (box->bottom - box->top);
}

static bool overlap_by_more(const candidate *a, const candidate *b, float iou) {
  float width = OP_MIN(a->right, b->right) - OP_MAX(a->left, b->left);
  float height = OP_MIN(a->bottom, b->bottom) - OP_MAX(a->top, b->top), both = width * height;
  return width > 0 && height > 0 && both / (area(a) + area(b) - both) > iou;
}

void candidates_suppress(candidates *found, float iou, bool across_classes, size_t most) {
  candidate *items = found->items;
  qsort(items, found->count, sizeof *items, best_first);
  size_t kept = 0;
  for (size_t i = 0; i < found->count && kept < most; i++) {
    bool suppressed = false;
    for (size_t better = 0; better < kept && iou < 1 && !suppressed; better++) {
      suppressed = (across_classes || items[better].index == items[i].index) &&
                   overlap_by_more(&items[better], &items[i], iou);
    }
    if (!suppressed) items[kept++] = items[i];
  }
  found->count = kept;
}
