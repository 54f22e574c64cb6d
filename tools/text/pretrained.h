// Where a model's name leads, and the settings in its folder's JSON files.
#ifndef TOOLS_TEXT_PRETRAINED_H
#define TOOLS_TEXT_PRETRAINED_H

#include "models/files.h"
#include "ops/core/tensor.h"

#define GENERATION_CONFIG "generation_config.json"

// The folder that holds the name's tokenizer and configs.
PIPIT_MUST_USE pipit_status pretrained_folder(const char *name, models_path *folder);
// The file or the folder that the name stands for.
PIPIT_MUST_USE pipit_status pretrained_path(const char *name, models_path *path);

// Whether a key's value says anything. Python writes null for a setting that is not set.
static inline bool setting_is_given(const json_t *value) { return value && !json_is_null(value); }
// Reads a whole number above 0. Where the key is not given, `*count` stays as it is.
PIPIT_MUST_USE pipit_status setting_count(const json_t *object, const char *key, size_t *count);
// Likewise for any number, for true or false, and for a string, which lives as long as `object`.
PIPIT_MUST_USE pipit_status setting_number(const json_t *object, const char *key, double *number);
PIPIT_MUST_USE pipit_status setting_flag(const json_t *object, const char *key, bool *flag);
PIPIT_MUST_USE pipit_status setting_string(const json_t *object, const char *key,
                                           const char **string);

// The place of `word` in a list that NULL ends, or -1. `word` may be NULL.
int word_index(const char *word, const char *const *words);
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

#endif  // TOOLS_TEXT_PRETRAINED_H
