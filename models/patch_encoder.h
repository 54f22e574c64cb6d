// What ViT and DINOv2 share: a picture cut into patches, which follow a class token.
#ifndef MODELS_PATCH_ENCODER_H
#define MODELS_PATCH_ENCODER_H

#include "models/blocks.h"

typedef struct patch_encoder {
  transformer sizes;
  config_head head;
  config_area image, patch;
  config_area grid;  // the patches of a picture of the config's size
} patch_encoder;

patch_encoder patch_encoder_from_config(net *n, int64_t usual_patch);

// Adds pixel_values, enters the embeddings, and gives [batch, width, rows, columns].
net_value patch_embeddings(net *n, const patch_encoder *e, config_area input_size);
// Gives [batch, 1 + rows * columns, width], with the class token first.
net_value patch_tokens(net *n, const patch_encoder *e, net_value patches);
// The learned positions of those tokens, for the config's grid.
net_value patch_position_table(net *n, const patch_encoder *e);

// Attention within the current layer, and then its projection.
net_value patch_attention(net *n, const patch_encoder *e, net_value x);
net_value patch_attention_projection(net *n, const patch_encoder *e, net_value x);

#endif  // MODELS_PATCH_ENCODER_H
