// The Vision Transformer, for pictures of the config's size.
#include <inttypes.h>

#include "models/architectures.h"
#include "models/patch_encoder.h"

void architecture_vit(net *n) {
  patch_encoder e = patch_encoder_from_config(n, 16);
  const transformer *t = &e.sizes;
  net_value x = patch_tokens(n, &e, patch_embeddings(n, &e, e.image));
  x = NET(n, "Add", x, patch_position_table(n, &e));
  for (int64_t i = 0; i < t->layers && net_ok(n); i++) {
    net_enter(n, net_text(n, "encoder.layer.%" PRId64 ".", i));
    net_value y = patch_attention(n, &e, block_layer_norm(n, t, "layernorm_before", x));
    if (i == t->layers - 1 && e.head == HEAD_IMAGE_CLASSES) {
      // Tokens do not meet again, and the head reads only the first.
      x = net_slice(n, x, 1, 0, 1);
      y = net_slice(n, y, 1, 0, 1);
    }
    x = NET(n, "Add", patch_attention_projection(n, &e, y), x);
    y = block_layer_norm(n, t, "layernorm_after", x);
    x = NET(n, "Add", block_feed_forward(n, t, "intermediate.dense", "output.dense", y), x);
  }
  net_enter(n, "");
  x = block_layer_norm(n, t, "layernorm", x);
  if (e.head == HEAD_IMAGE_CLASSES) {
    net_output(n, "logits", block_classifier(n, "classifier", net_select(n, x, 1, 0), t->width),
               NET_LIST(NET_BATCH, NET_DYNAMIC));
    return;
  }
  net_output(n, "last_hidden_state", x, NET_LIST(NET_BATCH, NET_DYNAMIC, t->width));
  if (!net_has_weight(n, "pooler.dense.weight")) return;
  int64_t pooled_width = config_size(n, "pooler_output_size", t->width);
  x = block_linear(n, "pooler.dense", net_select(n, x, 1, 0), t->width, pooled_width);
  net_output(n, "pooler_output", block_activate(n, (block_activation){"pooler_act", "tanh"}, x),
             NET_LIST(NET_BATCH, NET_DYNAMIC));
}
