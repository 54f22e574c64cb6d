#include "tools/cli/generator.h"

#include "tools/cli/builtin.h"
#include "tools/cli/idle_options.h"
#include "tools/cli/job.h"
#include "tools/text/generator.h"

pipit_status generator_find(const options *given, hub_need need, char **path) {
  *path = NULL;
  OP_REQUIRE(strcmp(given->operands.items[0], "builtin"),
             "the builtin model takes pictures; name a language model, such as "
             "HuggingFaceTB/SmolLM2-135M-Instruct");
  return hub_resolve(given->operands.items[0], need, path);
}

static void print_notice(void *context, const char *message) { notice("%s", message); }

// The limit must be in place before the generator takes its cache. A runner of any model sets it.
static pipit_status limit_memory(const options *given) {
  pipit_model *model;
  pipit_runner *runner;
  OP_TRY(pipit_model_load_memory(builtin_model, builtin_model_size, &model));
  pipit_status status = runner_open(model, &given->runner, given->memory_limit, &runner);
  pipit_runner_destroy(runner);
  pipit_model_destroy(model);
  return status;
}

pipit_status generator_open(const options *given, const char *path, size_t context, json_t *report,
                            pipit_generator **generator) {
  *generator = NULL;
  if (given->memory_limit) OP_TRY(limit_memory(given));
  pipit_runner_options settings = given->runner;
  settings.log = print_notice;
  pipit_generator_options wanted = {sizeof wanted, &settings, context, given->weights};
  OP_TRY(pipit_generator_create(path, &wanted, generator));
  pipit_runner *runner = sequence_runner((*generator)->sequence);
  if (pipit_runner_device_index(runner) < 0) idle_on_the_cpu(given);
  if (given->serial) OP_TRY(inspect_runner_serialise(runner));
  json_object_set_new(report, "device", json_text(pipit_runner_device_name(runner)));
  json_object_set_new(report, "precision", json_string(precision_names[settings.precision]));
  return PIPIT_OK;
}
