#include <stdlib.h>

#include "models/safetensors.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  safetensors parsed;
  if (safetensors_parse((models_bytes){(const char *)data, size}, &parsed) == PIPIT_OK) {
    const char *name;
    const json_t *fields;
    json_object_foreach(parsed.header, name, fields) {
      pipit_tensor tensor;
      if (safetensors_get(&parsed, name, &tensor) != PIPIT_OK) continue;
      size_t start = (size_t)((const uint8_t *)tensor.data - data);
      size_t bytes = pipit_type_size(tensor.type);
      for (int axis = 0; axis < tensor.rank; axis++) bytes *= (size_t)tensor.shape[axis];
      if (start > size || bytes > size - start) abort();
    }
  }
  json_decref(parsed.header);
  return 0;
}
