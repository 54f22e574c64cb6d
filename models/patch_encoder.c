#include "models/patch_encoder.h"

patch_encoder patch_encoder_from_config(net *n, int64_t usual_patch) {
  config_refuse(n, "is_causal");
  patch_encoder e = {.sizes = transformer_from_config(n),
                     .head = config_head_of(n, HEAD_IMAGE_CLASSES),
                     .image = config_area_of(n, "image_size", 224),
                     .patch = config_area_of(n, "patch_size", usual_patch)};
  e.sizes.head_size = config_size(n, "head_dim", 0);
  if (!e.sizes.head_size)
    e.sizes.head_size = transformer_head_size(n, e.sizes.width, e.sizes.heads);
  e.sizes.unbiased_qkv = !config_flag(n, "qkv_bias", true);
  e.grid = (config_area){e.image.height / e.patch.height, e.image.width / e.patch.width};
  if (!e.grid.height || !e.grid.width) {
    CONFIG_FAIL(n, PIPIT_INVALID, "patch_size is larger than image_size");
  }
  return e;
}

net_value patch_embeddings(net *n, const patch_encoder *e, config_area input_size) {
  int64_t channels = config_size(n, "num_channels", 3), width = e->sizes.width;
  net_value pixels = net_input(n, "pixel_values", PIPIT_FLOAT32,
                               NET_LIST(NET_BATCH, channels, input_size.height, input_size.width));
  net_enter(n, "embeddings.");
  net_value weight = net_weight(n, "patch_embeddings.projection.weight",
                                NET_LIST(width, channels, e->patch.height, e->patch.width));
  net_value bias = net_weight(n, "patch_embeddings.projection.bias", NET_LIST(width));
  return NET_WITH(n, "Conv", ATTRIBUTES(INTS("strides", e->patch.height, e->patch.width)), pixels,
                  weight, bias);
}

net_value patch_tokens(net *n, const patch_encoder *e, net_value patches) {
  net_value x = NET(n, "Reshape", patches, NET_INTS(n, 0, e->sizes.width, -1));
  x = NET_WITH(n, "Transpose", ATTRIBUTES(INTS("perm", 0, 2, 1)), x);
  net_value first = net_weight(n, "cls_token", NET_LIST(1, 1, e->sizes.width));
  net_value for_each_picture =
      NET_WITH(n, "Concat", ATTRIBUTES(INTS("axis", 0)), net_sizes(n, x, 0, 1), NET_INTS(n, 1, 1));
  first = NET(n, "Expand", first, for_each_picture);
  return NET_WITH(n, "Concat", ATTRIBUTES(INTS("axis", 1)), first, x);
}

net_value patch_position_table(net *n, const patch_encoder *e) {
  int64_t tokens = 1 + e->grid.height * e->grid.width;
  return net_weight(n, "position_embeddings", NET_LIST(1, tokens, e->sizes.width));
}

net_value patch_attention(net *n, const patch_encoder *e, net_value x) {
  static const char *const qkv[] = {"attention.attention.query", "attention.attention.key",
                                    "attention.attention.value"};
  return block_self_attention(n, &e->sizes, qkv, x, NULL);
}

net_value patch_attention_projection(net *n, const patch_encoder *e, net_value x) {
  const transformer *t = &e->sizes;
  return block_linear(n, "attention.output.dense", x, t->heads * t->head_size, t->width);
}
