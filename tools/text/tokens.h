// A folder's tokenizer, with what its model wants of the tokens.
#ifndef TOOLS_TEXT_TOKENS_H
#define TOOLS_TEXT_TOKENS_H

#include <pipit_tasks.h>

#include "tools/text/pretrained.h"
#include "tools/text/tokenizer/tokenizer.h"

#define TOKENIZER_CONFIG "tokenizer_config.json"

struct pipit_tokenizer {
  tokenizer *core;
  size_t max_length;      // 0 if the folder does not say
  size_t position_count;  // the rows of a table of positions that a text can use; else 0
  bool omits_type_ids;    // the model was trained with them all 0
  tokenizer_output encoded, decoded;
  pipit_tokens tokens;
};

PIPIT_MUST_USE pipit_status tokens_encode(const pipit_tokenizer *t, pipit_text text,
                                          const pipit_text *pair, const tokenizer_options *options,
                                          tokenizer_output *output);

// Fails unless tokens can fill the input.
PIPIT_MUST_USE pipit_status tokens_check_input(const pipit_port *input);
bool tokens_is_mask(const pipit_port *input);
// Makes a tensor of `rows` x `length` for the input. Rows after `count` repeat the last text.
PIPIT_MUST_USE pipit_status tokens_make_input(const pipit_tokenizer *t, const pipit_port *input,
                                              const pipit_tokens *texts, size_t count, size_t rows,
                                              size_t length, pipit_tensor *tensor);

#endif  // TOOLS_TEXT_TOKENS_H
