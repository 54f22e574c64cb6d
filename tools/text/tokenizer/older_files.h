// Before tokenizer.json, a folder held only a vocabulary and some options, and transformers' class
// for the model knew the rest. This writes that rest as tokenizer.json would.
#ifndef TOOLS_TEXT_TOKENIZER_OLDER_FILES_H
#define TOOLS_TEXT_TOKENIZER_OLDER_FILES_H

#include "tools/text/tokenizer/fields.h"

typedef struct older_family {
  const char *model_type, *tokenizer_class;
  bool is_bpe;                 // has vocab.json and merges.txt, not vocab.txt
  const char *post_processor;  // its type, or NULL
  const char *defaults;        // for tokenizer_config.json
} older_family;

// Goes by the options' tokenizer_class, or else by the model_type of `model_config`.
pipit_status older_family_find(json_t *options, json_t *model_config, const older_family **family);

// Gives the options the family's defaults, and makes all the settings but the post-processor.
// `added_ids` is added_tokens.json.
pipit_status older_settings(const older_family *family, json_t *options, json_t *added_ids,
                            json_t **settings);
// This needs the ids of the special tokens. The result is NULL if the family has none.
pipit_status older_post_processor(const older_family *family, json_t *options, const tokenizer *t,
                                  json_t **result);

// An option such as "pad_token", which is a string or an object with "content". NULL if not set.
json_t *option_token(json_t *options, const char *key);

#endif  // TOOLS_TEXT_TOKENIZER_OLDER_FILES_H
