#include "models/text_encoder.h"

#include <float.h>
#include <inttypes.h>

text_encoder text_encoder_start(net *n, transformer sizes) {
  config_refuse(n, "is_decoder");
  config_refuse(n, "is_causal");
  config_refuse(n, "add_cross_attention");
  config_require(n, "position_embedding_type", "absolute");
  text_encoder e = {sizes};
  e.sizes.head_size = transformer_head_size(n, sizes.width, sizes.heads);
  e.head = config_head_of(n, HEAD_SEQUENCE_CLASSES | HEAD_TOKEN_CLASSES | HEAD_ANSWER_SPAN);
  e.ids = net_input(n, "input_ids", PIPIT_INT64, NET_LIST(NET_BATCH, NET_LENGTH));
  net_value mask = net_input(n, "attention_mask", PIPIT_INT64, NET_LIST(NET_BATCH, NET_LENGTH));
  n->module = mask;
  // A mask of another shape must not be broadcast.
  mask = NET(n, "Reshape", mask, NET(n, "Shape", e.ids));
  net_value hidden = NET(n, "Equal", NET(n, "Unsqueeze", mask, NET_INTS(n, 1, 2)), net_int(n, 0));
  e.padding_bias = NET(n, "Where", hidden, net_float(n, -FLT_MAX), net_float(n, 0));
  net_enter(n, "embeddings.");
  return e;
}

net_value text_word_embeddings(net *n, const text_encoder *e, int64_t usual_vocabulary) {
  int64_t rows = config_size(n, "vocab_size", usual_vocabulary);
  return block_embedding(n, "word_embeddings", e->ids, rows, e->sizes.width);
}

net_value text_type_table(net *n, const text_encoder *e) {
  int64_t rows = config_size(n, "type_vocab_size", 2);
  return net_weight(n, "token_type_embeddings.weight", NET_LIST(rows, e->sizes.width));
}

net_value text_position_table(net *n, const text_encoder *e) {
  int64_t rows = config_size(n, "max_position_embeddings", 512);
  return net_weight(n, "position_embeddings.weight", NET_LIST(rows, e->sizes.width));
}

net_value text_positions_in_order(net *n, const text_encoder *e, net_value table) {
  net_value length = net_sizes(n, e->ids, 1, 2), zero = NET_INTS(n, 0);
  return NET(n, "Slice", table, zero, length, zero);
}

net_value text_positions_after_padding(net *n, const text_encoder *e, net_value table,
                                       int64_t pad_id) {
  net_value is_padding = NET(n, "Equal", e->ids, net_int(n, pad_id));
  net_value counted = NET(n, "Where", is_padding, net_int(n, 0), net_int(n, 1));
  net_value rows = NET(n, "Mul", NET(n, "CumSum", counted, net_int(n, 1)), counted);
  return NET(n, "Gather", net_slice(n, table, 0, pad_id, INT64_MAX), rows);
}

net_value text_encoder_layers(net *n, const text_encoder *e, const text_layer_names *names,
                              net_value x, net_value bias) {
  const transformer *t = &e->sizes;
  net_enter(n, "embeddings.");
  x = block_layer_norm(n, t, "LayerNorm", x);
  for (int64_t i = 0; i < t->layers && net_ok(n); i++) {
    net_enter(n, net_text(n, "%s.%" PRId64 ".", names->list, i));
    net_value y = block_self_attention(n, t, names->qkv, x, bias);
    if (i == t->layers - 1 && e->head == HEAD_SEQUENCE_CLASSES) {
      // Tokens do not meet again, and the head reads only the first.
      x = net_slice(n, x, 1, 0, 1);
      y = net_slice(n, y, 1, 0, 1);
    }
    y = block_linear(n, names->projection, y, t->width, t->width);
    x = block_layer_norm(n, t, names->attention_norm, NET(n, "Add", y, x));
    y = block_feed_forward(n, t, names->up, names->down, x);
    x = block_layer_norm(n, t, names->output_norm, NET(n, "Add", y, x));
  }
  return x;
}

static net_value pool(net *n, const char *module, const char *op, net_value hidden, int64_t width) {
  return NET(n, op, block_linear(n, module, net_select(n, hidden, 1, 0), width, width));
}

void text_encoder_outputs(net *n, const text_encoder *e, text_classifier names, net_value hidden) {
  int64_t width = e->sizes.width;
  net_enter(n, "");
  if (e->head == HEAD_SEQUENCE_CLASSES) {
    if (names.dense) net_enter_head(n);
    const char *dense = names.dense ? names.dense : "pooler.dense";
    net_value pooled = pool(n, dense, names.activation_op, hidden, width);
    net_output(n, "logits", block_classifier(n, names.classifier, pooled, width),
               NET_LIST(NET_BATCH, NET_DYNAMIC));
  } else if (e->head == HEAD_TOKEN_CLASSES) {
    net_output(n, "logits", block_classifier(n, "classifier", hidden, width),
               NET_LIST(NET_BATCH, NET_LENGTH, NET_DYNAMIC));
  } else if (e->head == HEAD_ANSWER_SPAN) {
    net_enter_head(n);
    net_value both = block_linear(n, "qa_outputs", hidden, width, 2);
    net_output(n, "start_logits", net_select(n, both, 2, 0), NET_LIST(NET_BATCH, NET_LENGTH));
    net_output(n, "end_logits", net_select(n, both, 2, 1), NET_LIST(NET_BATCH, NET_LENGTH));
  } else {
    net_output(n, "last_hidden_state", hidden, NET_LIST(NET_BATCH, NET_LENGTH, width));
    if (net_has_weight(n, "pooler.dense.weight")) {
      net_output(n, "pooler_output", pool(n, "pooler.dense", "Tanh", hidden, width),
                 NET_LIST(NET_BATCH, width));
    }
  }
}
