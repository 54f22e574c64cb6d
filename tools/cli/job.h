// A model with its inputs and its runner: what the commands that take MODEL start from.
#ifndef TOOLS_CLI_JOB_H
#define TOOLS_CLI_JOB_H

#include <stdatomic.h>

#include "engine/inspect.h"
#include "tools/cli/options.h"
#include "tools/cli/print.h"

typedef struct job_input {
  pipit_port port;      // as --shape leaves it
  const char *source;   // a path or numbers, from the command line; NULL if there is none
  pipit_tensor tensor;  // on the host, once it is loaded
} job_input;

typedef struct job {
  const options *given;
  char *model_path;  // MODEL, or for a hub name its folder in the cache
  bool builtin, from_safetensors;
  pipit_model *model;
  double load_ms;
  image_recipe recipe;       // the options, completed from a Hugging Face folder
  text_list recipe_remarks;  // for the user, once a picture is prepared
  atomic_bool prepared_image;
  atomic_int recording_rate;  // as they were read: 0 if none was, and -1 if they differ
  json_t *sources;            // the files that are read; NULL if the command writes none
  text_list labels;
  job_input *inputs;
  int input_count;
  text_list files;  // in `run`, the files for one input, each of which is a run
  pipit_runner *runner;
} job;

// Loads the model that the first operand names, calls `work`, and frees everything.
PIPIT_MUST_USE pipit_status job_do(const options *given, json_t *report,
                                   pipit_status (*work)(job *, json_t *report));

// For the named sizes that nothing gives, and that are better not 1: a seeded picture has the size
// that the folder's processor makes. The caller releases the result.
json_t *job_usual_sizes(const job *task);

// Applies --memory-limit too. `*runner` is to be destroyed also after a failure.
PIPIT_MUST_USE pipit_status runner_open(const pipit_model *model,
                                        const pipit_runner_options *settings, size_t memory_limit,
                                        pipit_runner **runner);
// Makes `runner`, whose notices are printed, and reports its device and precision.
PIPIT_MUST_USE pipit_status job_start(job *task, pipit_memory output_memory, json_t *report);
// Binds the inputs that are loaded.
PIPIT_MUST_USE pipit_status job_bind(const job *task, pipit_runner *runner);

// Prints and reports the three counts of a plan.
void report_plan_counts(const inspect_plan *plan, json_t *report);

#endif  // TOOLS_CLI_JOB_H
