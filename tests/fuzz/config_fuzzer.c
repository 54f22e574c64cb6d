// An input is a config.json, and after a zero byte perhaps an index of shards. Each model_type has
// seeded weights in a folder of that name under $FUZZ_WEIGHTS, where seeds.py has put them.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/inspect.h"
#include "models/files.h"
#include "models/folder.h"

static void write_file(const char *folder, const char *name, const char *data, size_t size) {
  models_path path = models_path_join(folder, name);
  unlink(path.text);
  FILE *file = fopen(path.text, "w");
  if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0) abort();
}

// Shapes that the builder took must also be safe to plan.
static void plan(const pipit_model *model) {
  enum { MOST_INPUTS = 3, DYNAMIC_SIZE = 8 };
  pipit_tensor inputs[MOST_INPUTS];
  for (int i = 0; i < pipit_model_input_count(model); i++) {
    const pipit_port *port = pipit_model_input(model, i);
    int64_t shape[PIPIT_MAX_RANK];
    for (int axis = 0; axis < port->rank; axis++) {
      shape[axis] = port->shape[axis] < 0 ? DYNAMIC_SIZE : port->shape[axis];
    }
    inputs[i] = op_tensor(port->type, port->rank, shape);
  }
  inspect_plan made;
  pipit_runner_options options = {sizeof options, PIPIT_DEVICE_CPU};
  if (inspect_model_plan(model, &options, inputs, &made) == PIPIT_OK) inspect_plan_free(&made);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const char *text = (const char *)data, *root = getenv("FUZZ_WEIGHTS");
  if (!root) abort();
  size_t length = strnlen(text, size);
  json_t *config;
  if (models_json_parse((models_bytes){text, length}, &config) != PIPIT_OK) return 0;
  const char *type = json_string_value(json_object_get(config, "model_type"));
  bool sharded = length < size;
  models_path folder =
      models_path_join(root, sharded || !models_has_architecture(type) ? "sharded" : type);
  json_decref(config);
  write_file(folder.text, MODELS_CONFIG, text, length);
  if (sharded) write_file(folder.text, MODELS_SHARD_INDEX, text + length + 1, size - length - 1);
  pipit_model *model;
  if (models_load_folder(folder.text, &model) != PIPIT_OK) return 0;
  plan(model);
  pipit_model_destroy(model);
  return 0;
}
