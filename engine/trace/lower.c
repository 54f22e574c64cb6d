#include "engine/trace/lower.h"

#include <string.h>

#include "engine/trace/custom.h"

// clang-format off
#define FAMILIES(X)                                                                        \
  X(attention) X(decoding) X(einsum) X(elementwise) X(fourier) X(microsoft) X(microsoft_attention)     \
  X(movement) X(norm) X(products) X(quantize) X(quantized) X(quantized_products) X(random) \
  X(recurrent) X(reduce) X(resize) X(scan) X(scatter) X(sequence) X(shape) X(signal)       \
  X(unique) X(vision) X(block_products)
// clang-format on
#define DECLARE(name) extern const lower_family lower_##name##_family;
#define ADDRESS(name) &lower_##name##_family,
FAMILIES(DECLARE)
const lower_family *const lower_families[] = {FAMILIES(ADDRESS) NULL};

const lower_def *lower_find(const char *op) {
  for (const lower_family *const *family = lower_families; *family; family++) {
    for (int i = 0; i < (*family)->count; i++) {
      if (!strcmp((*family)->defs[i].signature.name, op)) return &(*family)->defs[i];
    }
  }
  return NULL;
}

const op_signature *lower_signature(const char *op) {
  const op_def *primitive = custom_or_own(op);
  if (primitive) return &primitive->signature;
  const lower_def *lowered = lower_find(op);
  return lowered ? &lowered->signature : NULL;
}
