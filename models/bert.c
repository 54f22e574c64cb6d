// BERT, and the many small encoders that keep its form, such as MiniLM, E5 and BGE.
#include "models/architectures.h"
#include "models/text_encoder.h"

const text_layer_names bert_layer_names = {
    .list = "encoder.layer",
    .qkv = {"attention.self.query", "attention.self.key", "attention.self.value"},
    .projection = "attention.output.dense",
    .attention_norm = "attention.output.LayerNorm",
    .up = "intermediate.dense",
    .down = "output.dense",
    .output_norm = "output.LayerNorm",
};

void architecture_bert(net *n) {
  text_encoder e = text_encoder_start(n, transformer_from_config(n));
  net_value types = net_input(n, "token_type_ids", PIPIT_INT64, NET_LIST(NET_BATCH, NET_LENGTH));
  net_value x = text_word_embeddings(n, &e, 30522);
  x = NET(n, "Add", x, NET(n, "Gather", text_type_table(n, &e), types));
  x = NET(n, "Add", x, text_positions_in_order(n, &e, text_position_table(n, &e)));
  x = text_encoder_layers(n, &e, &bert_layer_names, x, e.padding_bias);
  text_encoder_outputs(n, &e, (text_classifier){NULL, "Tanh", "classifier"}, x);
}
