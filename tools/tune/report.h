// What `costs fit` prints.
#ifndef TOOLS_TUNE_REPORT_H
#define TOOLS_TUNE_REPORT_H

#include <stdio.h>

#include "tools/tune/timings.h"

// The error and the regret of both sets of constants, for each model and precision that has times.
void report_quality(FILE *file, const timings *all, const gemm_costs *before,
                    const gemm_costs *after);
// The definition of GEMM_COSTS, for ops/gemm/costs.h.
void report_table(FILE *file, const gemm_costs *costs);

#endif  // TOOLS_TUNE_REPORT_H
