// Elementwise operators on levels: the int8 or uint8 values that stand for (level - zero) * scale.
#ifndef OPS_QUANTIZED_LEVELS_H
#define OPS_QUANTIZED_LEVELS_H

#include "ops/core/op.h"
#include "ops/core/walk.h"

// The `variant` of each. Inputs broadcast, but for a table.
typedef enum levels_function {
  LEVELS_QUANTIZE,    // x, scale, zero: round(x / scale) + zero, saturated to the type of `zero`
  LEVELS_DEQUANTIZE,  // x, scale, zero: (x - zero) * scale
  LEVELS_ADD,         // a, b: round(a * n0 + (b * n1 + n2)), saturated
  LEVELS_MUL,         // a, b: round((a - n0) * (b - n1) * n2 + n3), saturated
  LEVELS_LOOK_UP,     // x, table: the entry at x's bits
} levels_function;

enum { LEVELS_X, LEVELS_SCALE, LEVELS_ZERO };
enum { LEVELS_TABLE_SIZE = 256 };

// Each is the attribute of its name.
typedef struct levels_params {
  float numbers[4];  // n0 to n3 above
  int covers;        // the scale was fitted to x, so nothing saturates
} levels_params;

// Operand 0 is the output. An unused one repeats the first element of the last input.
typedef struct levels_job {
  levels_function function;
  levels_params params;
  op_walk walk;
  void *data[OP_WALK_OPERANDS];
  pipit_type types[OP_WALK_OPERANDS];
} levels_job;

pipit_status levels_infer(op_attrs attrs, op_call *call);
void levels_arrange(op_call *call, const op_target *target);
levels_job levels_job_make(const op_call *call);
extern const op_kernel *const levels_kernels[];

static inline float levels_lowest(pipit_type type) { return type == PIPIT_INT8 ? -128 : 0; }

// Rounds halves to even, adds `zero` and saturates. A NaN gives the lowest level.
static inline int levels_round(float x, float zero, pipit_type type) {
  return (int)fminf(fmaxf(rintf(x) + zero, levels_lowest(type)), levels_lowest(type) + 255);
}

#endif  // OPS_QUANTIZED_LEVELS_H
