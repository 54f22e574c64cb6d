// DINOv2: a Vision Transformer for pictures of any size, with a learned scale on each branch.
#include <inttypes.h>

#include "models/architectures.h"
#include "models/patch_encoder.h"

// The learned grid of positions is stretched to the picture's, once for a plan.
static net_value positions_for(net *n, const patch_encoder *e, net_value patches) {
  if (e->grid.height != e->grid.width) {
    CONFIG_FAIL(n, PIPIT_UNSUPPORTED, "image_size and patch_size must give a square of patches");
  }
  net_value table = patch_position_table(n, e);
  net_value grid = NET(n, "Reshape", net_slice(n, table, 1, 1, INT64_MAX),
                       NET_INTS(n, 1, e->grid.height, e->grid.width, e->sizes.width));
  grid = NET_WITH(n, "Resize", ATTRIBUTES(STRING("mode", "cubic"), INTS("axes", 1, 2)), grid, "",
                  "", net_sizes(n, patches, 2, 4));
  grid = NET(n, "Reshape", grid, NET_INTS(n, 1, -1, e->sizes.width));
  return NET_WITH(n, "Concat", ATTRIBUTES(INTS("axis", 1)), net_slice(n, table, 1, 0, 1), grid);
}

static net_value swiglu(net *n, const transformer *t, net_value x) {
  int64_t half = (t->inner_width * 2 / 3 + 7) / 8 * 8;
  x = block_linear(n, "mlp.weights_in", x, t->width, 2 * half);
  net_value gate = NET(n, "Swish", net_slice(n, x, 2, 0, half));
  x = NET(n, "Mul", gate, net_slice(n, x, 2, half, 2 * half));
  return block_linear(n, "mlp.weights_out", x, half, t->width);
}

static net_value add_scaled(net *n, const transformer *t, const char *scale, net_value branch,
                            net_value x) {
  return NET(n, "Add", NET(n, "Mul", branch, net_weight(n, scale, NET_LIST(t->width))), x);
}

void architecture_dinov2(net *n) {
  patch_encoder e = patch_encoder_from_config(n, 14);
  transformer *t = &e.sizes;
  t->epsilon = (float)config_real(n, "layer_norm_eps", 1e-6);
  t->inner_width = (int64_t)((double)t->width * config_real(n, "mlp_ratio", 4));
  bool gated = config_flag(n, "use_swiglu_ffn", false);
  net_value patches = patch_embeddings(n, &e, (config_area){NET_HEIGHT, NET_WIDTH});
  net_value x = patch_tokens(n, &e, patches);
  x = NET(n, "Add", x, positions_for(n, &e, patches));
  for (int64_t i = 0; i < t->layers && net_ok(n); i++) {
    net_enter(n, net_text(n, "encoder.layer.%" PRId64 ".", i));
    net_value y = patch_attention(n, &e, block_layer_norm(n, t, "norm1", x));
    x = add_scaled(n, t, "layer_scale1.lambda1", patch_attention_projection(n, &e, y), x);
    y = block_layer_norm(n, t, "norm2", x);
    y = gated ? swiglu(n, t, y) : block_feed_forward(n, t, "mlp.fc1", "mlp.fc2", y);
    x = add_scaled(n, t, "layer_scale2.lambda1", y, x);
  }
  net_enter(n, "");
  x = block_layer_norm(n, t, "layernorm", x);
  net_value first = net_select(n, x, 1, 0);
  if (e.head == HEAD_IMAGE_CLASSES) {
    net_value mean = NET_WITH(n, "ReduceMean", ATTRIBUTES(INTS("keepdims", 0)),
                              net_slice(n, x, 1, 1, INT64_MAX), NET_INTS(n, 1));
    x = NET_WITH(n, "Concat", ATTRIBUTES(INTS("axis", 1)), first, mean);
    net_output(n, "logits", block_classifier(n, "classifier", x, 2 * t->width),
               NET_LIST(NET_BATCH, NET_DYNAMIC));
  } else {
    net_output(n, "last_hidden_state", x, NET_LIST(NET_BATCH, NET_DYNAMIC, t->width));
    net_output(n, "pooler_output", first, NET_LIST(NET_BATCH, t->width));
  }
}
