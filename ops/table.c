#include "ops/table.h"

#include <string.h>

// clang-format off
#define FAMILIES(X)                                                                           \
  X(attention) X(conv) X(decoding) X(elementwise) X(gemm) X(linear) X(movement) X(norm)       \
  X(pool) X(quantized) X(random) X(recurrent) X(reduce) X(resize) X(select)
// clang-format on
#define DECLARE(name) extern const op_family op_##name##_family;
#define ADDRESS(name) &op_##name##_family,
FAMILIES(DECLARE)
const op_family *const op_families[] = {FAMILIES(ADDRESS) NULL};

const op_def *op_find(const char *name) {
  for (const op_family *const *family = op_families; *family; family++) {
    for (int i = 0; i < (*family)->count; i++) {
      if (!strcmp((*family)->ops[i].signature.name, name)) return &(*family)->ops[i];
    }
  }
  return NULL;
}
