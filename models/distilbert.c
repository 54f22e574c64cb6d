// DistilBERT: BERT under other names, with no types of token and no pooler.
#include "models/architectures.h"
#include "models/text_encoder.h"

static const text_layer_names layer_names = {
    .list = "transformer.layer",
    .qkv = {"attention.q_lin", "attention.k_lin", "attention.v_lin"},
    .projection = "attention.out_lin",
    .attention_norm = "sa_layer_norm",
    .up = "ffn.lin1",
    .down = "ffn.lin2",
    .output_norm = "output_layer_norm",
};

void architecture_distilbert(net *n) {
  // transformers also takes BERT's names for three of the sizes, and lets them win.
  transformer sizes = {
      .layers = config_count(n, "num_hidden_layers", config_count(n, "n_layers", 6)),
      .width = config_size(n, "hidden_size", config_size(n, "dim", 768)),
      .heads = config_size(n, "num_attention_heads", config_size(n, "n_heads", 12)),
      .inner_width = config_size(n, "hidden_dim", 3072),
      .epsilon = 1e-12f,
      .activation = {"activation", "gelu"},
  };
  text_encoder e = text_encoder_start(n, sizes);
  net_value x = text_word_embeddings(n, &e, 30522);
  // With sinusoidal_pos_embds, the checkpoint holds the table all the same.
  x = NET(n, "Add", x, text_positions_in_order(n, &e, text_position_table(n, &e)));
  x = text_encoder_layers(n, &e, &layer_names, x, e.padding_bias);
  text_encoder_outputs(n, &e, (text_classifier){"pre_classifier", "Relu", "classifier"}, x);
}
