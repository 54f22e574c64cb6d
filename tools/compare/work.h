// What a call must do at the least, and how long a card must take over that.
#ifndef TOOLS_COMPARE_WORK_H
#define TOOLS_COMPARE_WORK_H

#include "engine/runtime/device.h"
#include "ops/core/op.h"
#include "tools/compare/problems.h"

typedef struct work {
  double flops;  // of matrix products; other arithmetic is not counted
  double bytes;  // each operand once
} work;

work work_of(const op_call *call);
// The same, but with the part of a cache that attention reads.
work work_of_problem(const problem *p);
// The card's rate for products. Full accuracy takes three TF32 products.
double work_peak_flops(const inspect_card *card, op_math math);
double work_least_us(work amount, const inspect_card *card, op_math math);
// Such as "128x768 768x768 > 128x768": the first two inputs and the output.
op_text work_operands_text(const op_call *call);

#endif  // TOOLS_COMPARE_WORK_H
