#include "engine/trace/lower.h"

#include <string.h>

#include "engine/trace/custom.h"

extern const lower_family lower_attention_family;
extern const lower_family lower_einsum_family;
extern const lower_family lower_elementwise_family;
extern const lower_family lower_microsoft_family;
extern const lower_family lower_movement_family;
extern const lower_family lower_norm_family;
extern const lower_family lower_products_family;
extern const lower_family lower_quantized_family;
extern const lower_family lower_recurrent_family;
extern const lower_family lower_reduce_family;
extern const lower_family lower_resize_family;
extern const lower_family lower_scatter_family;
extern const lower_family lower_select_family;
extern const lower_family lower_shape_family;

const lower_family *const lower_families[] = {
    &lower_attention_family, &lower_einsum_family,    &lower_elementwise_family,
    &lower_microsoft_family, &lower_movement_family,  &lower_norm_family,
    &lower_products_family,  &lower_quantized_family, &lower_recurrent_family,
    &lower_reduce_family,    &lower_resize_family,    &lower_scatter_family,
    &lower_select_family,    &lower_shape_family,     NULL,
};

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
