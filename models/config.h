// The values of config.json. A key that is missing or null gives `usual`, which is the default of
// transformers. So does a wrong value, after it has failed the net.
#ifndef MODELS_CONFIG_H
#define MODELS_CONFIG_H

#include "models/net.h"

#define CONFIG_FAIL(n, failure, ...) NET_FAIL(n, failure, "config.json: " __VA_ARGS__)

// Both are at most 2^24, so that a product of two cannot overflow. A size is at least 1.
int64_t config_count(net *n, const char *key, int64_t usual);
int64_t config_size(net *n, const char *key, int64_t usual);
// A list of 1 to `room` sizes. Returns its length, or 0 if the key gives none.
int config_sizes(net *n, const char *key, int room, int64_t *sizes);

typedef struct config_area {
  int64_t height, width;
} config_area;

// One size for both sides, or a list of two.
config_area config_area_of(net *n, const char *key, int64_t usual);
// From 0 to 2^24.
double config_real(net *n, const char *key, double usual);
bool config_flag(net *n, const char *key, bool usual);
const char *config_text(net *n, const char *key, const char *usual);

// Refuses a setting that pipit does not implement, unless it is false or empty.
void config_refuse(net *n, const char *key);
// Refuses any other text than `only`.
void config_require(net *n, const char *key, const char *only);

typedef enum config_head {
  HEAD_NONE = 1,  // also a head that only serves pretraining, such as a masked language model's
  HEAD_SEQUENCE_CLASSES = 2,
  HEAD_TOKEN_CLASSES = 4,
  HEAD_ANSWER_SPAN = 8,
  HEAD_IMAGE_CLASSES = 16,
  HEAD_NEXT_TOKEN = 32,
  HEAD_OBJECTS = 128,
} config_head;

// The head that `architectures` names, which must be among the `allowed` ones.
config_head config_head_of(net *n, unsigned allowed);
int64_t config_label_count(net *n);

#endif  // MODELS_CONFIG_H
