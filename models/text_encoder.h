// What BERT and its relatives share: the inputs, the layers with their norms last, and the heads.
#ifndef MODELS_TEXT_ENCODER_H
#define MODELS_TEXT_ENCODER_H

#include "models/blocks.h"

// The modules of one layer.
typedef struct text_layer_names {
  const char *list;  // such as "encoder.layer", which the layer's number follows
  const char *qkv[3], *projection, *attention_norm;
  const char *up, *down, *output_norm;
} text_layer_names;

extern const text_layer_names bert_layer_names;

typedef struct text_encoder {
  transformer sizes;
  config_head head;
  net_value ids;
  net_value padding_bias;  // [batch, 1, 1, tokens], for attention's scores
} text_encoder;

// Adds input_ids and attention_mask, and enters the embeddings.
text_encoder text_encoder_start(net *n, transformer sizes);

net_value text_word_embeddings(net *n, const text_encoder *e, int64_t usual_vocabulary);
net_value text_type_table(net *n, const text_encoder *e);
net_value text_position_table(net *n, const text_encoder *e);
// The table's rows from 0 on, one for each token.
net_value text_positions_in_order(net *n, const text_encoder *e, net_value table);
// As in fairseq: the row `pad_id` for padding, and the rows after it for the other tokens.
net_value text_positions_after_padding(net *n, const text_encoder *e, net_value table,
                                       int64_t pad_id);

// From the sum of the embeddings to the last hidden state. `bias` is for attention's scores.
net_value text_encoder_layers(net *n, const text_encoder *e, const text_layer_names *names,
                              net_value x, net_value bias);

// How a head for whole texts starts: a square linear layer and an activation, on the first token.
typedef struct text_classifier {
  const char *dense, *activation_op, *classifier;  // a NULL `dense` stands for the base's pooler
} text_classifier;

void text_encoder_outputs(net *n, const text_encoder *e, text_classifier names, net_value hidden);

#endif  // MODELS_TEXT_ENCODER_H
