// RoBERTa and XLM-RoBERTa: BERT's layers, with fairseq's positions and one type of token.
#include "models/architectures.h"
#include "models/text_encoder.h"

static void roberta(net *n, int64_t usual_vocabulary) {
  text_encoder e = text_encoder_start(n, transformer_from_config(n));
  net_value x = text_word_embeddings(n, &e, usual_vocabulary);
  net_value first_type = net_select(n, text_type_table(n, &e), 0, 0);
  net_value table = NET(n, "Add", text_position_table(n, &e), first_type);
  x = NET(n, "Add", x,
          text_positions_after_padding(n, &e, table, config_count(n, "pad_token_id", 1)));
  x = text_encoder_layers(n, &e, &bert_layer_names, x, e.padding_bias);
  text_encoder_outputs(n, &e, (text_classifier){"classifier.dense", "Tanh", "classifier.out_proj"},
                       x);
}

void architecture_roberta(net *n) { roberta(n, 50265); }

void architecture_xlm_roberta(net *n) { roberta(n, 30522); }
