// The memory pools: one for host memory, one for pinned memory, and one for each GPU.
#ifndef ENGINE_RUNTIME_POOL_H
#define ENGINE_RUNTIME_POOL_H

#include "ops/core/status.h"

#define POOL_ALIGNMENT 256

// Never gives NULL, even for no bytes. `device` counts only for PIPIT_DEVICE.
PIPIT_MUST_USE pipit_status pool_alloc(pipit_memory memory, int device, size_t bytes, void **data);
// The block may be handed out again at once, so no stream may still use it. NULL is ignored.
void pool_free(pipit_memory memory, int device, void *data);
// The bytes that the host pool's limit still allows, or 0 if it has no limit.
size_t pool_host_room(void);

#endif  // ENGINE_RUNTIME_POOL_H
