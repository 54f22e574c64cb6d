#include "tools/cli/tensors.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "ops/core/element.h"

pipit_status tensor_allocate(pipit_tensor *tensor) {
  *tensor = op_tensor(tensor->type, tensor->rank, tensor->shape);
  OP_TRY(op_tensor_check(tensor));
  tensor->data = malloc(OP_MAX(op_tensor_bytes(tensor), 1));
  if (tensor->data) return PIPIT_OK;
  return OP_FAIL(PIPIT_OUT_OF_MEMORY, "out of host memory for %s %s", pipit_type_name(tensor->type),
                 op_shape_text(tensor).text);
}

void tensor_free(pipit_tensor *tensor) {
  free(tensor->data);
  *tensor = (pipit_tensor){0};
}

// A long double holds every value of every type exactly, on x86-64 and on AArch64.
static long double exact_value(const pipit_tensor *tensor, int64_t index) {
  if (tensor->type == PIPIT_INT64) return ((const int64_t *)tensor->data)[index];
  if (tensor->type == PIPIT_UINT64) return ((const uint64_t *)tensor->data)[index];
  return op_load_double(tensor->data, tensor->type, index);
}

op_text tensor_value_text(const pipit_tensor *tensor, int64_t index) {
  op_text result;
  long double value = exact_value(tensor, index);
  snprintf(result.text, sizeof result.text, OP_TYPE_IN(tensor->type, OP_FLOATS) ? "%Lg" : "%.0Lf",
           isnan(value) ? NAN : value);
  return result;
}

static bool convert_one(const pipit_tensor *from, const pipit_tensor *to, int64_t index) {
  if (OP_TYPE_IN(to->type, OP_FLOATS)) {
    double value = op_load_double(from->data, from->type, index);
    op_store_double(to->data, to->type, index, value);
    double largest = to->type == PIPIT_FLOAT16    ? OP_HALF_MAX
                     : to->type == PIPIT_BFLOAT16 ? 0x1.fep127
                     : to->type == PIPIT_FLOAT32  ? FLT_MAX
                                                  : DBL_MAX;
    return !isfinite(value) || fabs(value) <= largest;
  }
  if (OP_TYPE_IN(from->type, OP_FLOATS)) {
    op_store_double(to->data, to->type, index, op_load_double(from->data, from->type, index));
  } else {
    op_store_int(to->data, to->type, index, op_load_int(from->data, from->type, index));
  }
  return exact_value(to, index) == exact_value(from, index);
}

pipit_status tensor_convert(pipit_tensor *tensor, pipit_type type) {
  if (tensor->type == type) return PIPIT_OK;
  pipit_tensor converted = *tensor;
  converted.type = type;
  OP_TRY(tensor_allocate(&converted));
  for (int64_t i = 0, count = pipit_tensor_count(tensor); i < count; i++) {
    if (convert_one(tensor, &converted, i)) continue;
    free(converted.data);
    return OP_FAIL(PIPIT_INVALID, "the value %s does not fit in %s",
                   tensor_value_text(tensor, i).text, pipit_type_name(type));
  }
  free(tensor->data);
  *tensor = converted;
  return PIPIT_OK;
}

pipit_status tensor_stack(const pipit_tensor *parts, int64_t count, int64_t rows,
                          pipit_tensor *stacked) {
  *stacked = parts[0];
  stacked->shape[0] = rows;
  OP_TRY(tensor_allocate(stacked));
  size_t size = op_tensor_bytes(&parts[0]);
  for (int64_t row = 0; row < rows; row++) {
    memcpy((char *)stacked->data + row * size, parts[OP_MIN(row, count - 1)].data, size);
  }
  return PIPIT_OK;
}

pipit_tensor tensor_row(const pipit_tensor *tensor, int64_t row) {
  pipit_tensor view = op_tensor(tensor->type, tensor->rank, tensor->shape);
  view.shape[0] = 1;
  if (tensor->data) view.data = (char *)tensor->data + row * op_tensor_bytes(&view);
  return view;
}

static pipit_status compare_forms(const pipit_tensor *got, const pipit_tensor *expected) {
  OP_REQUIRE(got->type == expected->type && op_same_shape(got, expected),
             "it is %s %s, and should be %s %s", pipit_type_name(got->type),
             op_shape_text(got).text, pipit_type_name(expected->type),
             op_shape_text(expected).text);
  return PIPIT_OK;
}

// Infinite where only one of the two is a number.
static long double distance(long double a, long double b) {
  if (a == b || (isnan(a) && isnan(b))) return 0;
  return isfinite(a) && isfinite(b) ? fabsl(a - b) : INFINITY;
}

pipit_status tensor_compare_each(const pipit_tensor *got, const pipit_tensor *expected) {
  OP_TRY(compare_forms(got, expected));
  bool half = got->type == PIPIT_FLOAT16, floats = OP_TYPE_IN(got->type, OP_FLOATS);
  double relative = half ? 4e-3 : 1e-3, absolute = half ? 1e-3 : 1e-5;
  if (got->type == PIPIT_BFLOAT16) relative = 0x1p-6, absolute = 1e-3;  // two steps of rounding
  int64_t count = pipit_tensor_count(got), wrong = 0, first = 0;
  for (int64_t i = 0; i < count; i++) {
    long double right = exact_value(expected, i);
    long double allowed = floats && isfinite(right) ? absolute + relative * fabsl(right) : 0;
    if (distance(exact_value(got, i), right) > allowed && wrong++ == 0) first = i;
  }
  OP_REQUIRE(!wrong,
             "%" PRId64 " of %" PRId64 " values differ; the one at %" PRId64
             " is %s, and should be %s",
             wrong, count, first, tensor_value_text(got, first).text,
             tensor_value_text(expected, first).text);
  return PIPIT_OK;
}

pipit_status tensor_compare_norm(const pipit_tensor *got, const pipit_tensor *expected,
                                 double tolerance, double *error) {
  *error = INFINITY;
  OP_TRY(compare_forms(got, expected));
  long double apart = 0, size = 0;
  for (int64_t i = 0, count = pipit_tensor_count(got); i < count; i++) {
    long double right = exact_value(expected, i), gap = distance(exact_value(got, i), right);
    apart += gap * gap;
    if (isfinite(right)) size += right * right;
  }
  *error = (double)sqrtl(size > 0 ? apart / size : apart);
  OP_REQUIRE(*error <= tolerance, "the relative error is %.3g, above the tolerance %g", *error,
             tolerance);
  return PIPIT_OK;
}
