// The layers that architectures share. `module` names a layer's weights within the net's scope, as
// "attention.self.query" does for its ".weight" and ".bias".
#ifndef MODELS_BLOCKS_H
#define MODELS_BLOCKS_H

#include "models/config.h"

// Multiplies by stored weights, which have a row for each output. They are quantised as `kind`
// says.
net_value block_product(net *n, net_value x, net_value weights, decoder_weights kind);
net_value block_linear(net *n, const char *module, net_value x, int64_t from, int64_t to);
net_value block_unbiased_linear(net *n, const char *module, net_value x, int64_t from, int64_t to);
// A linear layer with an output for each of the config's labels.
net_value block_classifier(net *n, const char *module, net_value x, int64_t from);
// Only the rows that are read become float32, so a large table stays in its file.
net_value block_embedding(net *n, const char *module, net_value ids, int64_t rows, int64_t width);

// The function that the config names under `key`.
typedef struct block_activation {
  const char *key, *usual;
} block_activation;

net_value block_activate(net *n, block_activation function, net_value x);

// What all layers of a transformer have in common.
typedef struct transformer {
  int64_t layers, width, heads, head_size, inner_width;
  float epsilon;
  block_activation activation;
  bool unbiased_qkv;
} transformer;

// From the keys that BERT and ViT share, with their defaults.
transformer transformer_from_config(net *n);
// The width of one of `heads` that share `width`.
int64_t transformer_head_size(net *n, int64_t width, int64_t heads);

net_value block_layer_norm(net *n, const transformer *t, const char *module, net_value x);
// Takes and gives [batch, tokens, heads * head_size]. `bias` is added to the scores, or is NULL.
net_value block_attention(net *n, const transformer *t, net_value query, net_value key,
                          net_value value, net_value bias);
// The same after the three projections of `x`, whose modules are in `qkv`.
net_value block_self_attention(net *n, const transformer *t, const char *const qkv[3], net_value x,
                               net_value bias);
net_value block_feed_forward(net *n, const transformer *t, const char *up, const char *down,
                             net_value x);

#endif  // MODELS_BLOCKS_H
