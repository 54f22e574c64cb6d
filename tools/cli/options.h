// The command line's options.
#ifndef TOOLS_CLI_OPTIONS_H
#define TOOLS_CLI_OPTIONS_H

#include "engine/pipit.h"
#include "tools/cli/files.h"
#include "tools/cli/transcript.h"
#include "tools/image/detect/head.h"

// A command takes the options of the groups that it names.
typedef enum option_group {
  OPTIONS_DEVICE = 1 << 0,
  OPTIONS_INPUTS = 1 << 1,
  OPTIONS_RESULTS = 1 << 2,
  OPTIONS_PLAN = 1 << 3,
  OPTIONS_TIMING = 1 << 4,
  OPTIONS_JUDGING = 1 << 5,
  OPTIONS_COMMON = 1 << 6,
  OPTIONS_PROFILE = 1 << 7,
  OPTIONS_COMPARE = 1 << 8,
  OPTIONS_LINES = 1 << 9,
  OPTIONS_TEXT = 1 << 10,
  OPTIONS_EMBED = 1 << 11,
  OPTIONS_PICTURES = 1 << 16,
  OPTIONS_DETECT = 1 << 17,
  OPTIONS_TEXT_OPERANDS = 1 << 12,  // no options: the operands after the first are `texts`
  OPTIONS_GENERATE = 1 << 20,
  OPTIONS_CONTEXT = 1 << 21,
  OPTIONS_WEIGHTS = 1 << 22,
  OPTIONS_POSITION = 1 << 23,
  OPTIONS_SPEECH = 1 << 24,
} option_group;

// What was not given is zero, apart from `tolerance`.
typedef struct options {
  text_list operands;
  bool present[128];  // for each option, whether it was given; see options_has()
  pipit_runner_options runner;
  size_t memory_limit;
  text_list inputs, shapes;  // each NAME=VALUE
  image_recipe recipe;       // with the preset applied
  const image_recipe *preset;
  pipit_head head;
  double min_score, iou;
  const char *output_dir, *output_image, *labels, *trace;
  const char *group, *match, *html;
  pipit_tensor size;  // of a GEMM
  text_list tensors;
  text_list texts, pairs;
  const char *lines, *query, *prompt, *output;
  int top, batch, runs;
  const char *system;
  text_list stops;
  int max_tokens, top_k, context, weights, position;
  double temperature, top_p;
  bool raw;
  const char *language, *output_audio;
  transcript_format format;
  int sample_rate;
  bool translate;
  double tolerance;  // negative if not given
  bool serial, plan, verbose, json, help;
} options;

extern const char *const precision_names[];

// `arguments` must outlive `parsed`, which is to be freed also after a failure.
PIPIT_MUST_USE pipit_status options_parse(int count, char *const *arguments, unsigned groups,
                                          options *parsed);
bool options_has(const options *parsed, const char *name);
void options_free(options *parsed);
void options_print_help(unsigned groups);

// Reads "1x3x224x224" or "scalar" into a tensor's rank and shape.
bool options_parse_shape(const char *text, pipit_tensor *shape);

#endif  // TOOLS_CLI_OPTIONS_H
