// Rewrites of a sorted trace that save kernels. Each pass is one function in rewrite/.
#ifndef ENGINE_TRACE_REWRITE_H
#define ENGINE_TRACE_REWRITE_H

#include "engine/trace/trace.h"

// Runs every pass, and leaves the trace sorted. A failure sticks in it.
void rewrite_all(trace *t);

#endif  // ENGINE_TRACE_REWRITE_H
