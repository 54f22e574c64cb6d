// Copying floats between any two layouts.
#ifndef OPS_CPU_COPY_H
#define OPS_CPU_COPY_H

#include "ops/cpu/simd.h"

// The walk's operands are the destination, then the source.
#define simd_copy SIMD_NAME(simd_copy)
void simd_copy(op_threads *threads, const op_walk *walk, float *to, const float *from);
// Where the walk's rows are too short for a loop, has them run along the next axis instead.
#define simd_copy_reorder SIMD_NAME(simd_copy_reorder)
void simd_copy_reorder(op_walk *walk, int short_row);

#endif  // OPS_CPU_COPY_H
