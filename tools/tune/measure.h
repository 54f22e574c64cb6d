// Times the candidate tilings of products on a GPU, with pipit compare's checks and method.
#ifndef TOOLS_TUNE_MEASURE_H
#define TOOLS_TUNE_MEASURE_H

#include "tools/compare/problems.h"

// For each problem, times the `best` tilings that the committed constants expect most of, on each
// kernel that has a cost model. Writes them to `path` as it goes, and its progress to standard
// error. A tiling that gives a wrong result is a failure.
PIPIT_MUST_USE pipit_status measure_problems(int device_index, const problem *problems, int count,
                                             int best, const char *path);

#endif  // TOOLS_TUNE_MEASURE_H
