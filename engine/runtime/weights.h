// The model's store of constants as kernels want them: on a device, folded, converted and packed.
// Plans and runners share them, and one is freed when the last plan that reads it goes.
#ifndef ENGINE_RUNTIME_WEIGHTS_H
#define ENGINE_RUNTIME_WEIGHTS_H

#include "engine/runtime/queue.h"

typedef struct weight {
  plan_digest digest;
  int device;
  int references;
  void *data;
  bool pooled;  // else it is the model's own memory
} weight;

// Gives an array with the weight of each buffer that is one. It runs the setup steps of those that
// the store lacks.
PIPIT_MUST_USE pipit_status weights_load(queue *q, pipit_model *model, const plan *p,
                                         weight ***weights);
void weights_release(pipit_model *model, const plan *p, weight **weights);  // NULL is ignored

#endif  // ENGINE_RUNTIME_WEIGHTS_H
