// The operators that the application has registered.
#ifndef ENGINE_TRACE_CUSTOM_H
#define ENGINE_TRACE_CUSTOM_H

#include "ops/core/op.h"

// The application's operator of this name, or NULL.
const op_def *custom_find(const char *name);
// The primitive of this name in ops/table.h, else the application's, else NULL.
const op_def *custom_or_own(const char *name);

#endif  // ENGINE_TRACE_CUSTOM_H
