#include "models/blocks.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

net_value block_product(net *n, net_value x, net_value weights, decoder_weights kind) {
  if (kind == DECODER_AS_STORED) {
    return NET(n, "MatMul", x, NET(n, "Transpose", net_to_float(n, weights)));
  }
  return NET_WITH(
      n, "pipit.QuantizedLinear",
      ATTRIBUTES(INTS("bits", kind == DECODER_INT4 ? 4 : 8), INTS("rounds_x", !n->exact_inputs)), x,
      weights);
}

net_value block_unbiased_linear(net *n, const char *module, net_value x, int64_t from, int64_t to) {
  net_value weights = net_stored_weight(n, net_text(n, "%s.weight", module), NET_LIST(to, from));
  return block_product(n, x, weights, n->options.weights);
}

net_value block_linear(net *n, const char *module, net_value x, int64_t from, int64_t to) {
  x = block_unbiased_linear(n, module, x, from, to);
  return NET(n, "Add", x, net_weight(n, net_text(n, "%s.bias", module), NET_LIST(to)));
}

net_value block_classifier(net *n, const char *module, net_value x, int64_t from) {
  int64_t labels = config_label_count(n);
  net_enter_head(n);
  return labels ? block_linear(n, module, x, from, labels) : x;
}

net_value block_embedding(net *n, const char *module, net_value ids, int64_t rows, int64_t width) {
  net_value table = net_stored_weight(n, net_text(n, "%s.weight", module), NET_LIST(rows, width));
  return net_to_float(n, NET(n, "Gather", table, ids));
}

net_value block_activate(net *n, block_activation function, net_value x) {
  static const struct {
    const char *name, *op;
    bool by_tanh;
  } operators[] = {
      {"gelu", "Gelu"},
      {"gelu_accurate", "Gelu", true},
      {"gelu_fast", "Gelu", true},
      {"gelu_new", "Gelu", true},
      {"gelu_python", "Gelu"},
      {"gelu_python_tanh", "Gelu", true},
      {"gelu_pytorch_tanh", "Gelu", true},
      {"hardswish", "HardSwish"},
      {"leaky_relu", "LeakyRelu"},
      {"linear", "Identity"},
      {"mish", "Mish"},
      {"quick_gelu", "com.microsoft.QuickGelu"},
      {"relu", "Relu"},
      {"sigmoid", "Sigmoid"},
      {"silu", "Swish"},
      {"swish", "Swish"},
      {"tanh", "Tanh"},
  };
  const char *name = config_text(n, function.key, function.usual);
  if (!strcmp(name, "relu6")) return NET(n, "Clip", x, net_float(n, 0), net_float(n, 6));
  for (int i = 0; i < MODELS_COUNT(operators); i++) {
    if (strcmp(name, operators[i].name)) continue;
    if (!operators[i].by_tanh) return NET(n, operators[i].op, x);
    return NET_WITH(n, operators[i].op, ATTRIBUTES(STRING("approximate", "tanh")), x);
  }
  CONFIG_FAIL(n, PIPIT_UNSUPPORTED,
              "pipit does not implement the %s '%s'; export the model to ONNX", function.key, name);
  return x;
}

int64_t transformer_head_size(net *n, int64_t width, int64_t heads) {
  if (width % heads) {
    CONFIG_FAIL(n, PIPIT_INVALID, "%" PRId64 " attention heads do not divide the width %" PRId64,
                heads, width);
  }
  return width / heads;
}

transformer transformer_from_config(net *n) {
  return (transformer){.layers = config_count(n, "num_hidden_layers", 12),
                       .width = config_size(n, "hidden_size", 768),
                       .heads = config_size(n, "num_attention_heads", 12),
                       .inner_width = config_size(n, "intermediate_size", 3072),
                       .epsilon = (float)config_real(n, "layer_norm_eps", 1e-12),
                       .activation = {"hidden_act", "gelu"}};
}

net_value block_layer_norm(net *n, const transformer *t, const char *module, net_value x) {
  // Checkpoints that came from TensorFlow keep its names.
  bool greek = net_has_weight(n, net_text(n, "%s.gamma", module));
  const char *scale_name = net_text(n, "%s.%s", module, greek ? "gamma" : "weight");
  const char *bias_name = net_text(n, "%s.%s", module, greek ? "beta" : "bias");
  net_value scale = net_weight(n, scale_name, NET_LIST(t->width));
  net_value bias = net_weight(n, bias_name, NET_LIST(t->width));
  return NET_WITH(n, "LayerNormalization", ATTRIBUTES(FLOAT("epsilon", t->epsilon)), x, scale,
                  bias);
}

static net_value swap_tokens_and_heads(net *n, net_value x) {
  return NET_WITH(n, "Transpose", ATTRIBUTES(INTS("perm", 0, 2, 1, 3)), x);
}

// ONNX's Attention would also clear the rows that a mask hides entirely, which costs kernels.
net_value block_attention(net *n, const transformer *t, net_value query, net_value key,
                          net_value value, net_value bias) {
  net_value by_head = NET_INTS(n, 0, 0, t->heads, t->head_size);
  query = swap_tokens_and_heads(n, NET(n, "Reshape", query, by_head));
  value = swap_tokens_and_heads(n, NET(n, "Reshape", value, by_head));
  key = NET(n, "Reshape", key, by_head);
  key = NET_WITH(n, "Transpose", ATTRIBUTES(INTS("perm", 0, 2, 3, 1)), key);
  net_value scale = net_float(n, (float)(1 / sqrt((double)t->head_size)));
  net_value scores = NET(n, "Mul", NET(n, "MatMul", query, key), scale);
  if (bias) scores = NET(n, "Add", scores, bias);
  net_value mixed = swap_tokens_and_heads(n, NET(n, "MatMul", NET(n, "Softmax", scores), value));
  return NET(n, "Reshape", mixed, NET_INTS(n, 0, 0, t->heads * t->head_size));
}

net_value block_self_attention(net *n, const transformer *t, const char *const qkv[3], net_value x,
                               net_value bias) {
  net_value projected[3];
  for (int i = 0; i < 3; i++) {
    projected[i] = (t->unbiased_qkv ? block_unbiased_linear : block_linear)(
        n, qkv[i], x, t->width, t->heads * t->head_size);
  }
  n->module = net_text(n, "%sattention", n->scope);
  return block_attention(n, t, projected[0], projected[1], projected[2], bias);
}

net_value block_feed_forward(net *n, const transformer *t, const char *up, const char *down,
                             net_value x) {
  x = block_activate(n, t->activation, block_linear(n, up, x, t->width, t->inner_width));
  return block_linear(n, down, x, t->inner_width, t->width);
}
