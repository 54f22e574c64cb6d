// Language models that generate, built so that models/sequence.h can run them.
#ifndef MODELS_DECODER_H
#define MODELS_DECODER_H

#include <stdbool.h>

#include "engine/pipit.h"

#define DECODER_USUAL_CONTEXT 8192

typedef enum decoder_weights { DECODER_AS_STORED, DECODER_INT8, DECODER_INT4 } decoder_weights;

// Zero is the default of each.
typedef struct decoder_options {
  int64_t context;  // in tokens; by default the model's own, but at most DECODER_USUAL_CONTEXT
  decoder_weights weights;
  bool all_logits;  // a run gives logits for each of its tokens, and not for the last alone
} decoder_options;

typedef struct decoder {
  pipit_model *model;  // the caller's to destroy
  int64_t vocabulary, context;
  int64_t longest_context;  // that the model allows
} decoder;

// `path` is an ONNX file or a folder. Of a folder, a decoder's safetensors come before its ONNX.
PIPIT_MUST_USE pipit_status decoder_load(const char *path, const decoder_options *options,
                                         decoder *loaded);
// Whether pipit builds this `model_type` as a decoder. NULL gives false.
bool decoder_has_architecture(const char *model_type);

#endif  // MODELS_DECODER_H
