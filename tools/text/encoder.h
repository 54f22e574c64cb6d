// The loop from texts to one row of numbers each, which embedders and classifiers share.
#ifndef TOOLS_TEXT_ENCODER_H
#define TOOLS_TEXT_ENCODER_H

#include "tools/text/batches.h"
#include "tools/text/head.h"
#include "tools/text/window.h"

#define ENCODER_MOST_INPUTS 4

typedef struct encoder {
  pipit_task_options options;
  pipit_runner_options runner_options;
  models_path folder;
  pipit_tokenizer *tokenizer;
  const pipit_model *model;  // the runner keeps it alive
  pipit_runner *runner;
  pipit_task_info info;

  // The task sets these between encoder_open() and encoder_start().
  const char *output;  // the model's, which the head reads
  pooling modes[POOLING_COUNT];
  int mode_count;  // 0 if that output already has one row for each text

  pipit_runner *head_runner;
  batch_rules rules;
  op_threads *threads;
  window texts;
  int64_t width;        // of a row; 0 before the first run
  pipit_tensor sorted;  // the window's rows, in the order of its batches
} encoder;

// Loads the tokenizer and the model into a zeroed encoder, which is to be closed also after a
// failure.
PIPIT_MUST_USE pipit_status encoder_open(encoder *e, const char *name,
                                         const pipit_task_options *options);
// The model's output of that name, or NULL.
const pipit_port *encoder_find_output(const encoder *e, const char *name);
// Finishes the head, and makes all ready to run. `max_length` replaces the tokenizer's unless it
// is 0.
PIPIT_MUST_USE pipit_status encoder_start(encoder *e, head *h, size_t max_length);
// Pooling leaves out the first `skipped` tokens of each text.
PIPIT_MUST_USE pipit_status encoder_run(encoder *e, const text_source *source, size_t skipped,
                                        pipit_tensor *rows);
void encoder_close(encoder *e);

#endif  // TOOLS_TEXT_ENCODER_H
