// The order in which classes and matches are printed.
#ifndef TOOLS_CLI_SCORES_H
#define TOOLS_CLI_SCORES_H

#include <math.h>
#include <stdint.h>

#define DEFAULT_TOP 5

typedef struct score {
  int64_t index;
  double value;
} score;

// For qsort(). NaN comes last, and equal scores keep their order.
static inline int best_first(const void *first, const void *second) {
  const score *a = first, *b = second;
  if (!isnan(a->value) != !isnan(b->value)) return isnan(a->value) ? 1 : -1;
  if (a->value > b->value) return -1;
  return a->value < b->value || a->index > b->index ? 1 : -1;
}

#endif  // TOOLS_CLI_SCORES_H
