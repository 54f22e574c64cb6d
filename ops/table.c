#include "ops/table.h"

#include <string.h>

extern const op_family op_attention_family;
extern const op_family op_conv_family;
extern const op_family op_elementwise_family;
extern const op_family op_gemm_family;
extern const op_family op_movement_family;
extern const op_family op_norm_family;
extern const op_family op_pool_family;
extern const op_family op_reduce_family;
extern const op_family op_resize_family;
const op_family *const op_families[] = {
    &op_attention_family,   &op_conv_family,
    &op_elementwise_family, &op_gemm_family,
    &op_movement_family,    &op_norm_family,
    &op_pool_family,        &op_reduce_family,
    &op_resize_family,      NULL,
};

const op_def *op_find(const char *name) {
  for (const op_family *const *family = op_families; *family; family++) {
    for (int i = 0; i < (*family)->count; i++) {
      if (!strcmp((*family)->ops[i].signature.name, name)) return &(*family)->ops[i];
    }
  }
  return NULL;
}
