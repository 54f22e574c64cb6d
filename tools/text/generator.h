// A generator's parts, which pipit's own tools may look at.
#ifndef TOOLS_TEXT_GENERATOR_H
#define TOOLS_TEXT_GENERATOR_H

#include "models/sequence.h"
#include "tools/text/language_model.h"
#include "tools/text/reply_text.h"

#define NO_REPLY ((pipit_reply){.text = {""}, .stop_reason = PIPIT_STOP_CANCELLED})

struct pipit_generator {
  language_model *model;
  sequence *sequence;
  pipit_generator_facts facts;
  atomic_bool cancelled;
  tokenizer_output prompt;

  // The latest reply
  pipit_request request;  // only its callback and its numbers are valid once it has started
  pipit_reply reply;
  int32_t *ids;  // the prompt's and then the reply's, with room for the context
  reply_text text;
  scratch stop_tokens;
  size_t most_tokens, queued_tokens;  // the second counts those that were taken too
  double start_ms;
};

static inline bool generator_is_on_gpu(const pipit_generator *g) {
  return pipit_runner_device_index(sequence_runner(g->sequence)) >= 0;
}

#endif  // TOOLS_TEXT_GENERATOR_H
