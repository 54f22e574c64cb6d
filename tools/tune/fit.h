// Fits the constants of ops/gemm/costs.h to measured times. Nothing here needs a GPU.
#ifndef TOOLS_TUNE_FIT_H
#define TOOLS_TUNE_FIT_H

#include "tools/tune/timings.h"

// Least squares on the logarithms of the times, with a weak pull toward `start`. A constant that no
// time depends on keeps its value, and the others are rounded to three digits.
gemm_costs fit_costs(const timings *all, const gemm_costs *start);

// How well some constants serve one model's products in one precision. The three figures are
// fractions, and 0 is perfect.
typedef struct fit_quality {
  int products, tilings;
  double error;  // from the root mean square of log(expected / measured)
  // A product's regret is how much longer the chosen tiling took than the best, among those that
  // were measured. The mean is geometric.
  double mean_regret, worst_regret;
} fit_quality;

fit_quality fit_judge(const timings *all, cost_model model, op_math math, const gemm_costs *costs);

#endif  // TOOLS_TUNE_FIT_H
