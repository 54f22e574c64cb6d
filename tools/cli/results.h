// What `pipit run` makes of a run's outputs: the table, the JSON and the files.
#ifndef TOOLS_CLI_RESULTS_H
#define TOOLS_CLI_RESULTS_H

#include "tools/cli/job.h"

typedef struct result {
  const char *name;
  pipit_tensor tensor;  // dense, on the host
} result;

// How an output named logits becomes scores. Any other output's values decide for themselves.
typedef enum scoring {
  SCORING_BY_VALUES,  // softmax, unless they are a distribution already
  SCORING_SOFTMAX,
  SCORING_SIGMOID,
  SCORING_RAW,
} scoring;

// The record of all runs.
typedef struct results {
  const job *task;
  bool several;     // whether runs are told apart by their files' names
  json_t *runs;     // for --json
  text_list names;  // of several runs that write files: one for each of the job's files
  image_format picture_format;
  int audio_format;
  scoring logits;
  text_list row_names;  // for scores that have as many rows
} results;

typedef struct finished_run {
  size_t file;                // its index among the job's files, if the job has any
  const pipit_tensor *input;  // what was read from that file, or NULL
  const result *outputs;
  int output_count;
} finished_run;

// The model's outputs and then those of --tensor, with only their names. The caller frees them.
result *results_wanted(const job *task, int *count);
// Prints and reports the time that all runs took.
void results_report_time(const job *task, double run_ms, json_t *report);

PIPIT_MUST_USE pipit_status results_add(results *record, const finished_run *finished);
// For one of several files: prints and records the last error.
void results_add_failure(results *record, size_t file);
// Prints the classes and the outputs of one run, and adds them to its JSON.
PIPIT_MUST_USE pipit_status results_describe(const results *record, const result *outputs,
                                             int count, json_t *run);

// Prints and reports the best classes, if labels or --top ask for them. `shown` is then the
// output that holds the scores, and otherwise NULL.
PIPIT_MUST_USE pipit_status classes_report(const results *record, const result *outputs, int count,
                                           const char *indent, json_t *run, const result **shown);

#endif  // TOOLS_CLI_RESULTS_H
