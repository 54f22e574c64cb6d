// ONNX decoders whose attention is GroupQueryAttention, behind the interface of models/decoding.h.
#ifndef MODELS_ONNX_DECODER_H
#define MODELS_ONNX_DECODER_H

#include "models/decoder.h"

// The configs in `folder`, if it has any, give the sizes that the file at `path` leaves open.
PIPIT_MUST_USE pipit_status onnx_decoder_load(const char *path, const char *folder,
                                              const decoder_options *options, decoder *loaded);

#endif  // MODELS_ONNX_DECODER_H
