// DETR, on timm's ResNet-50, -101 or -152, for pictures of any size. A batch has no padding, so
// there is no pixel_mask.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "models/architectures.h"
#include "models/blocks.h"
#include "models/convolutions.h"

#define BACKBONE "backbone.conv_encoder.model."
enum { STAGES = 4, EXPANSION = 4, POSITION_TEMPERATURE = 10000 };

static int64_t backbone_depths(net *n, int stage) {
  static const struct {
    const char *name;
    int depths[STAGES];
  } backbones[] = {
      {"resnet50", {3, 4, 6, 3}}, {"resnet101", {3, 4, 23, 3}}, {"resnet152", {3, 8, 36, 3}}};
  const json_t *nested = json_object_get(n->config, "backbone_config");
  const char *name = json_is_object(nested) ? json_string_value(json_object_get(nested, "backbone"))
                                            : config_text(n, "backbone", "resnet50");
  for (int i = 0; name && i < MODELS_COUNT(backbones); i++) {
    if (!strcmp(name, backbones[i].name)) return backbones[i].depths[stage];
  }
  CONFIG_FAIL(n, PIPIT_UNSUPPORTED,
              "pipit builds DETR only on timm's backbone resnet50, resnet101 or resnet152; export "
              "the model to ONNX");
  return 0;
}

static net_value bottleneck(net *n, net_value x, int64_t from, int64_t narrow, int64_t stride) {
  int64_t to = narrow * EXPANSION;
  net_value y = NET(n, "Relu", block_normed_convolution(n, "conv1", "bn1", x, from, narrow, 1, 1));
  y = NET(n, "Relu", block_normed_convolution(n, "conv2", "bn2", y, narrow, narrow, 3, stride));
  y = block_normed_convolution(n, "conv3", "bn3", y, narrow, to, 1, 1);
  if (from != to) {
    x = block_normed_convolution(n, "downsample.0", "downsample.1", x, from, to, 1, stride);
  }
  return NET(n, "Relu", NET(n, "Add", y, x));
}

// Gives `width` channels, at a 32nd of the picture's size.
static net_value features(net *n, int64_t width) {
  int64_t channels = config_size(n, "num_channels", 3);
  net_value x = net_input(n, "pixel_values", PIPIT_FLOAT32,
                          NET_LIST(NET_BATCH, channels, NET_HEIGHT, NET_WIDTH));
  backbone_depths(n, 0);  // another backbone is refused before its weights are missed
  net_enter(n, BACKBONE);
  int64_t stem = 64, from = stem;
  x = block_normed_convolution(n, "conv1", "bn1", x, channels, stem, 7, 2);
  x = block_stem_pool(n, NET(n, "Relu", x));
  for (int stage = 0; stage < STAGES; stage++) {
    for (int i = 0; i < backbone_depths(n, stage) && net_ok(n); i++) {
      net_enter(n, net_text(n, BACKBONE "layer%d.%d.", stage + 1, i));
      x = bottleneck(n, x, from, stem << stage, stage > 0 && i == 0 ? 2 : 1);
      from = (stem << stage) * EXPANSION;
    }
  }
  net_enter(n, "input_projection.");
  net_value weight = net_weight(n, "weight", NET_LIST(width, from, 1, 1));
  return NET(n, "Conv", x, weight, net_weight(n, "bias", NET_LIST(width)));
}

// Gives [length, count]: sines and cosines in turn, of angles that go once round along the side.
static net_value waves(net *n, net_value length, int64_t count) {
  length = net_to_float(n, NET(n, "Squeeze", length));
  net_value one = net_float(n, 1);
  net_value angles = NET(n, "Mul", NET(n, "Range", one, NET(n, "Add", length, one), one),
                         NET(n, "Div", net_float(n, (float)(2 * M_PI)), length));
  net_value steps = NET(n, "Range", net_float(n, 0), net_float(n, (float)count), net_float(n, 2));
  net_value periods = NET(n, "Pow", net_float(n, POSITION_TEMPERATURE),
                          NET(n, "Div", steps, net_float(n, (float)count)));
  angles = NET(n, "Div", NET(n, "Unsqueeze", angles, NET_INTS(n, 1, 2)),
               NET(n, "Unsqueeze", periods, NET_INTS(n, 1)));
  net_value both = NET_WITH(n, "Concat", ATTRIBUTES(INTS("axis", 2)), NET(n, "Sin", angles),
                            NET(n, "Cos", angles));
  return NET(n, "Reshape", both, NET_INTS(n, -1, count));
}

// Half of a cell's channels tell its row, and half its column.
static net_value cell_positions(net *n, net_value map, int64_t width) {
  n->module = "position_embedding";
  net_value rows = waves(n, net_sizes(n, map, 2, 3), width / 2);
  net_value columns = waves(n, net_sizes(n, map, 3, 4), width / 2);
  net_value half = NET_WITH(n, "Concat", ATTRIBUTES(INTS("axis", 0)), net_sizes(n, map, 2, 4),
                            NET_INTS(n, width / 2));
  rows = NET(n, "Expand", NET(n, "Unsqueeze", rows, NET_INTS(n, 1)), half);
  net_value both =
      NET_WITH(n, "Concat", ATTRIBUTES(INTS("axis", 2)), rows, NET(n, "Expand", columns, half));
  return NET(n, "Reshape", both, NET_INTS(n, 1, -1, width));
}

// Adds the attention to `x`. Queries and keys carry their positions, and values do not.
static net_value attend(net *n, const transformer *t, const char *module, net_value x,
                        net_value queries, net_value keys, net_value values) {
  queries = block_linear(n, net_text(n, "%s.q_proj", module), queries, t->width, t->width);
  keys = block_linear(n, net_text(n, "%s.k_proj", module), keys, t->width, t->width);
  values = block_linear(n, net_text(n, "%s.v_proj", module), values, t->width, t->width);
  net_value mixed = block_attention(n, t, queries, keys, values, NULL);
  mixed = block_linear(n, net_text(n, "%s.out_proj", module), mixed, t->width, t->width);
  return block_layer_norm(n, t, net_text(n, "%s_layer_norm", module), NET(n, "Add", mixed, x));
}

static net_value attend_to_self(net *n, const transformer *t, net_value x, net_value positions) {
  net_value placed = NET(n, "Add", x, positions);
  return attend(n, t, "self_attn", x, placed, placed, x);
}

static net_value feed_forward(net *n, const transformer *t, net_value x) {
  x = NET(n, "Add", block_feed_forward(n, t, "fc1", "fc2", x), x);
  return block_layer_norm(n, t, "final_layer_norm", x);
}

// `part` is "encoder" or "decoder".
static transformer sizes_of(net *n, const char *part) {
  transformer t = {.layers = config_count(n, net_text(n, "%s_layers", part), 6),
                   .width = config_size(n, "d_model", 256),
                   .heads = config_size(n, net_text(n, "%s_attention_heads", part), 8),
                   .inner_width = config_size(n, net_text(n, "%s_ffn_dim", part), 2048),
                   .epsilon = 1e-5f,
                   .activation = {"activation_function", "relu"}};
  t.head_size = transformer_head_size(n, t.width, t.heads);
  return t;
}

static net_value decode(net *n, const transformer *t, net_value cells, net_value positions) {
  net_enter(n, "");
  int64_t count = config_size(n, "num_queries", 100);
  net_value queries = net_weight(n, "query_position_embeddings.weight", NET_LIST(count, t->width));
  net_value shape = NET_WITH(n, "Concat", ATTRIBUTES(INTS("axis", 0)), net_sizes(n, cells, 0, 1),
                             NET_INTS(n, count, t->width));
  net_value x = NET(n, "ConstantOfShape", shape), keys = NET(n, "Add", cells, positions);
  for (int64_t i = 0; i < t->layers && net_ok(n); i++) {
    net_enter(n, net_text(n, "decoder.layers.%" PRId64 ".", i));
    x = attend_to_self(n, t, x, queries);
    x = feed_forward(n, t, attend(n, t, "encoder_attn", x, NET(n, "Add", x, queries), keys, cells));
  }
  net_enter(n, "decoder.");
  return block_layer_norm(n, t, "layernorm", x);
}

static void check_config(net *n, int64_t width) {
  config_require(n, "position_embedding_type", "sine");
  config_refuse(n, "dilation");
  const json_t *backbone = json_object_get(n->config, "backbone_config");
  double stride = json_number_value(json_object_get(backbone, "output_stride"));
  if (stride != 0 && stride != 32) {
    CONFIG_FAIL(n, PIPIT_UNSUPPORTED,
                "pipit needs an output_stride of 32; export the model to ONNX");
  }
  if (!config_flag(n, "use_timm_backbone", true)) {
    CONFIG_FAIL(n, PIPIT_UNSUPPORTED, "pipit needs use_timm_backbone; export the model to ONNX");
  }
  if (width % 4) CONFIG_FAIL(n, PIPIT_INVALID, "d_model must be a multiple of 4");
}

void architecture_detr(net *n) {
  transformer encoder = sizes_of(n, "encoder"), decoder = sizes_of(n, "decoder");
  int64_t width = encoder.width;
  check_config(n, width);
  config_head head = config_head_of(n, HEAD_OBJECTS);
  net_value map = features(n, width), positions = cell_positions(n, map, width);
  net_value x = NET_WITH(n, "Transpose", ATTRIBUTES(INTS("perm", 0, 2, 1)),
                         NET(n, "Reshape", map, NET_INTS(n, 0, width, -1)));
  for (int64_t i = 0; i < encoder.layers && net_ok(n); i++) {
    net_enter(n, net_text(n, "encoder.layers.%" PRId64 ".", i));
    x = feed_forward(n, &encoder, attend_to_self(n, &encoder, x, positions));
  }
  x = decode(n, &decoder, x, positions);
  if (head != HEAD_OBJECTS) {
    net_output(n, "last_hidden_state", x, NET_LIST(NET_BATCH, NET_DYNAMIC, width));
    return;
  }
  net_enter_head(n);
  int64_t classes = config_label_count(n) + 1;  // the last means no object
  net_output(n, "logits", block_linear(n, "class_labels_classifier", x, width, classes),
             NET_LIST(NET_BATCH, NET_DYNAMIC, classes));
  x = NET(n, "Relu", block_linear(n, "bbox_predictor.layers.0", x, width, width));
  x = NET(n, "Relu", block_linear(n, "bbox_predictor.layers.1", x, width, width));
  x = NET(n, "Sigmoid", block_linear(n, "bbox_predictor.layers.2", x, width, 4));
  net_output(n, "pred_boxes", x, NET_LIST(NET_BATCH, NET_DYNAMIC, 4));
}
