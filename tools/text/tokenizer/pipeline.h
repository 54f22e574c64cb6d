// The parts of a tokenizer, in the order in which a text passes through them.
#ifndef TOOLS_TEXT_TOKENIZER_PIPELINE_H
#define TOOLS_TEXT_TOKENIZER_PIPELINE_H

#include "engine/pipit.h"
#include "tools/text/tokenizer/added_tokens.h"
#include "tools/text/tokenizer/decoder.h"
#include "tools/text/tokenizer/post_processor.h"
#include "tools/text/tokenizer/pre_tokenizer.h"
#include "tools/text/tokenizer/subword.h"

struct tokenizer {
  json_t *settings;  // the parts borrow its strings
  added_tokens added;
  normalizer normalizer;
  pre_tokenizer pre_tokenizer;
  subword_model model;
  post_processor post_processor;
  decoder decoder;

  int32_t pad_id;
  size_t max_length;
  bool truncates_left, special_as_text;
};

// In a library of its own, this code has a private copy of ops/core, and so of the last error.
static inline pipit_status publish(pipit_status status) {
  return status == PIPIT_OK ? PIPIT_OK : pipit_fail(status, pipit_last_error());
}

#endif  // TOOLS_TEXT_TOKENIZER_PIPELINE_H
