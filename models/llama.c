// Llama, and the Qwens, which differ in their biases and in norms over each head.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "models/architectures.h"
#include "models/rotary.h"

typedef struct llama {
  // The family's defaults.
  int64_t usual_vocabulary, usual_inner_width, usual_positions;
  int64_t usual_key_heads, usual_head_size;  // 0 follows from the heads and the width
  bool may_slide, norms_heads;
  bool biased_qkv, biased_output, biased_feed_forward;
  transformer t;
  decoding_attention attention;
} llama;

static net_value linear(net *n, bool biased, const char *module, net_value x, int64_t from,
                        int64_t to) {
  return (biased ? block_linear : block_unbiased_linear)(n, module, x, from, to);
}

static net_value rms_norm(net *n, const transformer *t, const char *weights, net_value x) {
  return NET_WITH(n, "RMSNormalization", ATTRIBUTES(FLOAT("epsilon", t->epsilon)), x,
                  net_weight(n, weights, NET_LIST(t->width)));
}

// How many places a layer's attention sees, or 0 for all.
static int64_t window_of(net *n, int64_t layer) {
  const json_t *types = json_object_get(n->config, "layer_types");
  bool listed = types && !json_is_null(types);
  bool slides = config_flag(n, "use_sliding_window", false) &&
                !json_is_null(json_object_get(n->config, "sliding_window"));
  int64_t window = slides ? config_size(n, "sliding_window", 4096) : 0;
  if (!listed) return slides && layer >= config_count(n, "max_window_layers", 28) ? window : 0;
  const char *type = json_string_value(json_array_get(types, (size_t)layer));
  if (type && slides && !strcmp(type, "sliding_attention")) return window;
  if (type && !strcmp(type, "full_attention")) return 0;
  CONFIG_FAIL(n, PIPIT_UNSUPPORTED,
              "layer_types must give each layer full_attention, or with use_sliding_window "
              "sliding_attention");
  return 0;
}

static net_value attend(net *n, const llama *m, const decoding *d, int64_t layer, net_value x) {
  decoding_attention a = m->attention;
  int64_t width = m->t.width, queries = a.heads * a.head_size, keys = a.key_heads * a.head_size;
  net_value query = linear(n, m->biased_qkv, "self_attn.q_proj", x, width, queries);
  net_value key = linear(n, m->biased_qkv, "self_attn.k_proj", x, width, keys);
  net_value value = linear(n, m->biased_qkv, "self_attn.v_proj", x, width, keys);
  if (m->norms_heads) {
    a.query_norm = net_weight(n, "self_attn.q_norm.weight", NET_LIST(a.head_size));
    a.key_norm = net_weight(n, "self_attn.k_norm.weight", NET_LIST(a.head_size));
  }
  if (m->may_slide) a.window = window_of(n, layer);
  x = decoding_attend(n, d, &a, query, key, value);
  return linear(n, m->biased_output, "self_attn.o_proj", x, queries, width);
}

static net_value feed_forward(net *n, const llama *m, net_value x) {
  const transformer *t = &m->t;
  bool biased = m->biased_feed_forward;
  net_value gate = linear(n, biased, "mlp.gate_proj", x, t->width, t->inner_width);
  gate = block_activate(n, t->activation, gate);
  x = NET(n, "Mul", gate, linear(n, biased, "mlp.up_proj", x, t->width, t->inner_width));
  return linear(n, biased, "mlp.down_proj", x, t->inner_width, t->width);
}

static void read_sizes(net *n, llama *m) {
  transformer *t = &m->t;
  *t = (transformer){.layers = config_count(n, "num_hidden_layers", 32),
                     .width = config_size(n, "hidden_size", 4096),
                     .heads = config_size(n, "num_attention_heads", 32),
                     .inner_width = config_size(n, "intermediate_size", m->usual_inner_width),
                     .epsilon = (float)config_real(n, "rms_norm_eps", 1e-6),
                     .activation = {"hidden_act", "silu"}};
  t->head_size =
      config_size(n, "head_dim", m->usual_head_size ? m->usual_head_size : t->width / t->heads);
  bool by_heads = !m->usual_key_heads || json_object_get(n->config, "num_key_value_heads");
  int64_t key_heads =
      config_size(n, "num_key_value_heads", by_heads ? t->heads : m->usual_key_heads);
  if (t->heads % key_heads) {
    CONFIG_FAIL(n, PIPIT_INVALID, "%" PRId64 " key heads do not divide %" PRId64 " attention heads",
                key_heads, t->heads);
  }
  m->attention =
      (decoding_attention){t->heads, key_heads, t->head_size,
                           .scale = (float)(1 / sqrt((double)t->head_size)), .epsilon = t->epsilon};
}

static void write_decoder(net *n, llama m) {
  const transformer *t = &m.t;
  read_sizes(n, &m);
  int64_t vocabulary = config_size(n, "vocab_size", m.usual_vocabulary);
  decoding d = decoding_begin(n, vocabulary, rotary_longest_context(n, m.usual_positions));
  net_value table = net_stored_weight(n, "embed_tokens.weight", NET_LIST(vocabulary, t->width));
  net_value x = net_to_float(n, NET(n, "Gather", table, d.ids));
  rotary_add_tables(n, &d, t->head_size, m.usual_positions);
  for (int64_t layer = 0; layer < t->layers && net_ok(n); layer++) {
    net_enter(n, net_text(n, "layers.%" PRId64 ".", layer));
    x = NET(n, "Add", x, attend(n, &m, &d, layer, rms_norm(n, t, "input_layernorm.weight", x)));
    x = NET(n, "Add", x, feed_forward(n, &m, rms_norm(n, t, "post_attention_layernorm.weight", x)));
  }
  net_enter(n, "");
  x = rms_norm(n, t, "norm.weight", decoding_wanted(n, &d, x));
  decoding_finish(n, &d, decoding_head(n, x, table, t->width, false));
}

void architecture_llama(net *n) {
  bool biased = config_flag(n, "attention_bias", false);
  write_decoder(n, (llama){32000, 11008, 2048, .biased_qkv = biased, .biased_output = biased,
                           .biased_feed_forward = config_flag(n, "mlp_bias", false)});
}

void architecture_qwen2(net *n) {
  write_decoder(n, (llama){151936, 22016, 32768, 32, .may_slide = true, .biased_qkv = true});
}

void architecture_qwen3(net *n) {
  bool biased = config_flag(n, "attention_bias", false);
  write_decoder(n, (llama){151936, 22016, 32768, 32, 128, .may_slide = true, .norms_heads = true,
                           .biased_qkv = biased, .biased_output = biased});
}
