// A folder's weights by name, from model.safetensors or from the shards that its index lists.
#ifndef MODELS_CHECKPOINT_H
#define MODELS_CHECKPOINT_H

#include <stdbool.h>

#include "engine/pipit.h"

typedef struct checkpoint checkpoint;

PIPIT_MUST_USE pipit_status checkpoint_open(const char *folder, checkpoint **opened);
// Unmaps the files. NULL is ignored.
void checkpoint_close(checkpoint *weights);

bool checkpoint_has(const checkpoint *weights, const char *name);
// Whether any tensor's name starts with `prefix`.
bool checkpoint_has_prefix(const checkpoint *weights, const char *prefix);
// Gives a view that is valid until the checkpoint is closed.
PIPIT_MUST_USE pipit_status checkpoint_get(const checkpoint *weights, const char *name,
                                           pipit_tensor *tensor);

#endif  // MODELS_CHECKPOINT_H
