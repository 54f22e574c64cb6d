// The state that a runner keeps from one run to the next.
#ifndef ENGINE_RUNTIME_STATE_H
#define ENGINE_RUNTIME_STATE_H

#include "engine/runtime/executor.h"

// Gives each of the model's states zeroed memory, and enters it among the executor's values.
PIPIT_MUST_USE pipit_status state_open(executor *e);
void state_close(executor *e);  // safe after a failed open

#endif  // ENGINE_RUNTIME_STATE_H
