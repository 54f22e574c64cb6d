// Which of the compiled variants of the kernels the driver loaded for the current card.
#ifndef ENGINE_RUNTIME_DEVICE_CODE_H
#define ENGINE_RUNTIME_DEVICE_CODE_H

#include "ops/core/op.h"

OP_BEGIN_C

// Sets target->sm90 and target->sm90a.
PIPIT_MUST_USE pipit_status device_code_describe(void *stream, op_target *target);

OP_END_C

#endif  // ENGINE_RUNTIME_DEVICE_CODE_H
