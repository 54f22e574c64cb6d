// How far a kernel may be from the reference. Integers must be equal. A float may be off by
// `relative * |expected| + absolute`, which follow from the precision and the length of the sums:
// rounding errors add up as a random walk, so they grow with the root of that length.
#include <stdio.h>
#include <stdlib.h>

#include "tests/ops/kernel_harness.h"

#define FLOAT_ROUNDING 0x1p-24
#define HALF_ROUNDING 0x1p-11  // of TF32 too
#define SPECIAL_SIZE 4096      // larger inputs are masks and extremes, which set no scale

typedef struct tolerance {
  double relative, absolute;
} tolerance;

static double largest_ordinary(const pipit_tensor *tensor) {
  double largest = 0;
  for (int64_t i = 0, count = op_present(tensor) ? pipit_tensor_count(tensor) : 0; i < count; i++) {
    double size = fabs(op_load_double(tensor->data, tensor->type, i));
    if (size <= SPECIAL_SIZE && size > largest) largest = size;
  }
  return largest;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The upper quartile of a sample of the finite sizes, which a few huge results do not move.
static double typical_size(const pipit_tensor *tensor) {
  double sizes[61] = {0};
  int64_t count = pipit_tensor_count(tensor), taken = OP_MIN(count, OP_COUNT(sizes));
  for (int64_t i = 0; i < taken; i++) {
    double size = fabs(op_load_double(tensor->data, tensor->type, i * count / taken));
    sizes[i] = size <= SPECIAL_SIZE ? size : 0;
  }
  qsort(sizes, (size_t)taken, sizeof *sizes, ascending);
  return sizes[taken * 3 / 4];
}

static tolerance for_product(const op_kernel *kernel, const op_call *call,
                             const kernel_values *expected, double rounding, bool half_result) {
  const pipit_tensor *x = &expected->inputs[0], *weights = &expected->inputs[1];
  bool convolves = strstr(call->op->signature.name, "Conv") != NULL;
  double root =
      sqrt(convolves ? (double)pipit_tensor_count(weights) / (double)expected->outputs[0].shape[1]
                     : (double)x->shape[x->rank - 1]);
  double scale = root * largest_ordinary(x) * largest_ordinary(weights);
  // cuDNN may pick Winograd's algorithm, whose transforms cost about three bits.
  double relative = rounding * (16 + 2 * root) * (kernel->backend == OP_VENDOR ? 8 : 1);
  // Each factor may be cut to ten bits, and a vendor's sum may be stored before its epilogue.
  if (call->math != OP_MATH_FULL && rounding == FLOAT_ROUNDING) relative += 4 * HALF_ROUNDING;
  if (half_result && kernel->backend == OP_VENDOR) relative += 2 * HALF_ROUNDING;
  return (tolerance){relative, relative * OP_MAX(scale, typical_size(&expected->outputs[0]))};
}

static tolerance for_others(const kernel_values *expected, int output, double rounding) {
  const pipit_tensor *x = &expected->inputs[0], *result = &expected->outputs[output];
  double shrink = (double)pipit_tensor_count(x) / (double)pipit_tensor_count(result),
         length = shrink;
  for (int axis = 0; axis < x->rank; axis++) length = OP_MAX(length, (double)x->shape[axis]);
  // A sum may cancel, and exp(x - max) or x - mean carries the rounding of x itself.
  double largest = largest_ordinary(x);
  double scale = OP_MAX(typical_size(result), shrink > 1 ? largest : 0);
  double relative = rounding * (16 + 2 * sqrt(length) + 2 * largest);
  return (tolerance){relative, relative * scale};
}

// Attention in fp32 is a mean of values, whose weights are off by as much as their scores are. A
// score is a sum, rounded again when its mask is added; a mask beyond fp16 leaves nothing of it.
static double for_scores(const kernel_values *expected) {
  const pipit_tensor *q = &expected->inputs[0], *mask = &expected->inputs[3];
  double root = sqrt((double)q->shape[q->rank - 1]), largest_mask = 0;
  for (int64_t i = 0; op_present(mask) && i < pipit_tensor_count(mask); i++) {
    double size = fabs(op_load_double(mask->data, mask->type, i));
    if (size <= OP_HALF_MAX) largest_mask = OP_MAX(largest_mask, size);
  }
  double sum = root * largest_ordinary(q) * largest_ordinary(&expected->inputs[1]);
  return FLOAT_ROUNDING * (sum + largest_mask) * largest_ordinary(&expected->inputs[2]);
}

static bool floats_agree(double got, double expected, tolerance allowed) {
  if (isnan(expected)) return isnan(got);
  if (isinf(expected) || isinf(got)) return got == expected;
  return fabs(got - expected) <= allowed.relative * fabs(expected) + allowed.absolute;
}

static op_text position_text(const pipit_tensor *tensor, int64_t index) {
  pipit_tensor position = *tensor;
  for (int axis = tensor->rank - 1; axis >= 0; index /= tensor->shape[axis--]) {
    position.shape[axis] = index % tensor->shape[axis];
  }
  op_text text = op_shape_text(&position);
  for (char *letter = text.text; (letter = strchr(letter, 'x'));) *letter = ',';
  return text;
}

static pipit_status compare_output(const op_kernel *kernel, const op_call *call,
                                   const kernel_values *values, int output,
                                   const pipit_tensor *got) {
  const pipit_tensor *expected = &values->outputs[output];
  int64_t count = pipit_tensor_count(expected), wrong = 0, first = 0;
  if (count == 0) return PIPIT_OK;
  bool floats = OP_TYPE_IN(expected->type, OP_FLOATS), half = got->type == PIPIT_FLOAT16;
  OP_REQUIRE(op_same_shape(got, expected) &&
                 (got->type == expected->type || (floats && OP_TYPE_IN(got->type, OP_FAST_FLOATS))),
             "arrange changed output %d's type or shape", output);
  tolerance allowed = {0, 0};
  if (floats) {
    double rounding = expected->type == PIPIT_FLOAT64 ? 0x1p-52 : FLOAT_ROUNDING;
    allowed = call->op->flags & OP_PRODUCT ? for_product(kernel, call, values, rounding, half)
                                           : for_others(values, output, rounding);
    bool attends = output == 0 && strstr(call->op->signature.name, "Attention");
    // A key that lies at a tie may be rounded either way as it enters a cache of halves.
    bool half_cache = op_present(&values->outputs[1]) && values->outputs[1].type == PIPIT_FLOAT16;
    if (attends && kernel->backend == OP_CUDA &&
        (half || half_cache || call->math != OP_MATH_FULL)) {
      // A mean of values, in which the values and their weights are rounded to ten bits.
      allowed.absolute += 2 * HALF_ROUNDING * largest_ordinary(&values->inputs[2]);
      if (!half) allowed.relative += 2 * HALF_ROUNDING;  // as halves get below
    } else if (attends && kernel->backend != OP_REFERENCE) {
      allowed.absolute += for_scores(values);
    }
    if (!strcmp(kernel->name, "recurrent_matmul") && call->inputs[1].type == PIPIT_FLOAT16) {
      // Tensor cores take the state in fp16, as a product's factor.
      allowed.absolute += 2 * HALF_ROUNDING * largest_ordinary(expected);
    }
    if (half || expected->type == PIPIT_FLOAT16) {
      allowed.relative += 2 * HALF_ROUNDING;
      allowed.absolute += 0x1p-24;  // the smallest subnormal
    }
  }
  size_t size = pipit_type_size(got->type);
  for (int64_t i = 0; i < count; i++) {
    bool agree;
    if (floats) {
      double wanted = op_load_double(expected->data, expected->type, i);
      if (half) wanted = op_saturate_half((float)wanted);
      agree = floats_agree(op_load_double(got->data, got->type, i), wanted, allowed);
    } else {
      agree = !memcmp((char *)got->data + i * size, (char *)expected->data + i * size, size);
    }
    if (!agree && wrong++ == 0) first = i;
  }
  OP_REQUIRE(wrong == 0,
             "output %d (%s %s) at [%s] is %.9g, not %.9g (allowed: %.1e relative + %.1e); "
             "%lld of %lld are wrong",
             output, pipit_type_name(got->type), op_shape_text(got).text,
             position_text(got, first).text, op_get_double(got, first),
             op_get_double(expected, first), allowed.relative, allowed.absolute, (long long)wrong,
             (long long)count);
  return PIPIT_OK;
}

pipit_status kernel_compare(const op_kernel *kernel, const op_call *call,
                            const kernel_values *expected, const kernel_values *got) {
  OP_REQUIRE(got->faulted == expected->faulted, "only the %s reported an index out of range",
             got->faulted ? "kernel" : "reference");
  for (int i = 0; i < MAX_OUTPUTS && !expected->faulted; i++) {
    if (!op_present(&expected->outputs[i])) continue;
    OP_TRY(compare_output(kernel, call, expected, i, &got->outputs[i]));
  }
  return PIPIT_OK;
}
