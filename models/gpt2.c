// GPT-2: learned positions, and linear layers whose weights have a row for each input.
#include <inttypes.h>
#include <math.h>

#include "models/architectures.h"
#include "models/decoding.h"

static net_value linear(net *n, const char *module, net_value x, int64_t from, int64_t to) {
  net_value weights = net_stored_weight(n, net_text(n, "%s.weight", module), NET_LIST(from, to));
  x = block_product(n, x, NET(n, "Transpose", weights), n->options.weights);
  return NET(n, "Add", x, net_weight(n, net_text(n, "%s.bias", module), NET_LIST(to)));
}

static net_value attend(net *n, const transformer *t, const decoding *d, int64_t layer,
                        net_value x) {
  double scale = config_flag(n, "scale_attn_weights", true) ? 1 / sqrt((double)t->head_size) : 1;
  if (config_flag(n, "scale_attn_by_inverse_layer_idx", false)) scale /= (double)(layer + 1);
  net_value joined = linear(n, "attn.c_attn", x, t->width, 3 * t->width), qkv[3];
  for (int i = 0; i < 3; i++) qkv[i] = net_slice(n, joined, 2, i * t->width, (i + 1) * t->width);
  decoding_attention a = {t->heads, t->heads, t->head_size, .scale = (float)scale};
  x = decoding_attend(n, d, &a, qkv[0], qkv[1], qkv[2]);
  return linear(n, "attn.c_proj", x, t->width, t->width);
}

// transformers takes BERT's name for each of these sizes too.
static int64_t size_of(net *n, const char *key, const char *other_key, int64_t usual) {
  return config_size(n, other_key, config_size(n, key, usual));
}

void architecture_gpt2(net *n) {
  config_refuse(n, "add_cross_attention");
  transformer t = {.layers = size_of(n, "n_layer", "num_hidden_layers", 12),
                   .width = size_of(n, "n_embd", "hidden_size", 768),
                   .heads = size_of(n, "n_head", "num_attention_heads", 12),
                   .epsilon = (float)config_real(n, "layer_norm_epsilon", 1e-5),
                   .activation = {"activation_function", "gelu_new"}};
  t.head_size = transformer_head_size(n, t.width, t.heads);
  t.inner_width = config_size(n, "n_inner", 4 * t.width);
  int64_t vocabulary = config_size(n, "vocab_size", 50257);
  int64_t positions = size_of(n, "n_positions", "max_position_embeddings", 1024);
  decoding d = decoding_begin(n, vocabulary, positions);
  net_value table = net_stored_weight(n, "wte.weight", NET_LIST(vocabulary, t.width));
  net_value x = net_to_float(n, NET(n, "Gather", table, d.ids));
  x = NET(n, "Add", x, block_embedding(n, "wpe", decoding_positions(n, &d), positions, t.width));
  for (int64_t layer = 0; layer < t.layers && net_ok(n); layer++) {
    net_enter(n, net_text(n, "h.%" PRId64 ".", layer));
    x = NET(n, "Add", x, attend(n, &t, &d, layer, block_layer_norm(n, &t, "ln_1", x)));
    net_value inner =
        linear(n, "mlp.c_fc", block_layer_norm(n, &t, "ln_2", x), t.width, t.inner_width);
    inner = block_activate(n, t.activation, inner);
    x = NET(n, "Add", x, linear(n, "mlp.c_proj", inner, t.inner_width, t.width));
  }
  net_enter(n, "");
  x = block_layer_norm(n, &t, "ln_f", decoding_wanted(n, &d, x));
  decoding_finish(n, &d, decoding_head(n, x, table, t.width, true));
}
