// One safetensors file: the size of a header in 8 bytes, the header as JSON, and the tensors' data.
#ifndef MODELS_SAFETENSORS_H
#define MODELS_SAFETENSORS_H

#include "models/files.h"

typedef struct safetensors {
  json_t *header;  // the caller's to release, also after a failure
  size_t header_size;
  models_bytes data;
} safetensors;

// Checks that the header's tensors fill the data exactly, and reads none of that data.
PIPIT_MUST_USE pipit_status safetensors_parse(models_bytes file, safetensors *parsed);
// Gives a view of a tensor of floats, which need not be aligned. Any other type is refused.
PIPIT_MUST_USE pipit_status safetensors_get(const safetensors *parsed, const char *name,
                                            pipit_tensor *tensor);

#endif  // MODELS_SAFETENSORS_H
