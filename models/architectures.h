// The architectures that pipit builds from safetensors. Each is a function from a config and named
// weights to a graph, in a file of its own, and has a row in architectures.c.
#ifndef MODELS_ARCHITECTURES_H
#define MODELS_ARCHITECTURES_H

#include "models/net.h"

void architecture_bert(net *n);
void architecture_detr(net *n);
void architecture_dinov2(net *n);
void architecture_distilbert(net *n);
void architecture_gpt2(net *n);
void architecture_llama(net *n);
void architecture_mpnet(net *n);
void architecture_qwen2(net *n);
void architecture_qwen3(net *n);
void architecture_resnet(net *n);
void architecture_roberta(net *n);
void architecture_vit(net *n);
void architecture_whisper(net *n);
void architecture_xlm_roberta(net *n);

// Builds the model that `config` describes, from the folder's safetensors. With `options`, it must
// be a decoder. Any other model leaves the sizes in `built` zero.
PIPIT_MUST_USE pipit_status architectures_build(const char *folder, const json_t *config,
                                                const decoder_options *options, decoder *built);

#endif  // MODELS_ARCHITECTURES_H
