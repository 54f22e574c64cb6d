// ResNet, with basic or bottleneck blocks, for pictures of any size.
#include <inttypes.h>
#include <string.h>

#include "models/architectures.h"
#include "models/blocks.h"
#include "models/convolutions.h"

enum { MOST_STAGES = 16, BOTTLENECK_REDUCTION = 4 };

// It follows the stem and each sum. Within a block, transformers always takes a ReLU.
static const block_activation activation = {"hidden_act", "relu"};

static net_value convolve(net *n, const char *module, net_value x, int64_t from, int64_t to,
                          int64_t kernel, int64_t stride) {
  return block_normed_convolution(n, net_text(n, "%s.convolution", module),
                                  net_text(n, "%s.normalization", module), x, from, to, kernel,
                                  stride);
}

static net_value basic_branch(net *n, net_value x, int64_t from, int64_t to, int64_t stride) {
  x = NET(n, "Relu", convolve(n, "layer.0", x, from, to, 3, stride));
  return convolve(n, "layer.1", x, to, to, 3, 1);
}

static net_value bottleneck_branch(net *n, net_value x, int64_t from, int64_t to, int64_t stride) {
  bool stride_first = config_flag(n, "downsample_in_bottleneck", false);
  int64_t narrow = to / BOTTLENECK_REDUCTION;
  x = NET(n, "Relu", convolve(n, "layer.0", x, from, narrow, 1, stride_first ? stride : 1));
  x = NET(n, "Relu", convolve(n, "layer.1", x, narrow, narrow, 3, stride_first ? 1 : stride));
  return convolve(n, "layer.2", x, narrow, to, 1, 1);
}

static net_value residual_block(net *n, net_value x, int64_t from, int64_t to, int64_t stride) {
  const char *kind = config_text(n, "layer_type", "bottleneck");
  bool basic = !strcmp(kind, "basic");
  if (!basic && strcmp(kind, "bottleneck")) {
    CONFIG_FAIL(n, PIPIT_INVALID, "the layer_type '%s' is neither basic nor bottleneck", kind);
  }
  net_value branch = (basic ? basic_branch : bottleneck_branch)(n, x, from, to, stride);
  if (from != to || stride != 1) x = convolve(n, "shortcut", x, from, to, 1, stride);
  return block_activate(n, activation, NET(n, "Add", branch, x));
}

void architecture_resnet(net *n) {
  int64_t widths[MOST_STAGES] = {256, 512, 1024, 2048}, depths[MOST_STAGES] = {3, 4, 6, 3};
  int stages = config_sizes(n, "hidden_sizes", MOST_STAGES, widths);
  int depth_count = config_sizes(n, "depths", MOST_STAGES, depths);
  if (!stages) stages = 4;
  if (stages != (depth_count ? depth_count : 4)) {
    CONFIG_FAIL(n, PIPIT_INVALID, "hidden_sizes and depths differ in length");
  }
  config_head head = config_head_of(n, HEAD_IMAGE_CLASSES);
  int64_t channels = config_size(n, "num_channels", 3),
          width = config_size(n, "embedding_size", 64);
  bool first_downsamples = config_flag(n, "downsample_in_first_stage", false);

  net_value x = net_input(n, "pixel_values", PIPIT_FLOAT32,
                          NET_LIST(NET_BATCH, channels, NET_HEIGHT, NET_WIDTH));
  x = block_activate(n, activation, convolve(n, "embedder.embedder", x, channels, width, 7, 2));
  x = block_stem_pool(n, x);
  for (int stage = 0; stage < stages; stage++) {
    for (int64_t i = 0; i < depths[stage] && net_ok(n); i++) {
      net_enter(n, net_text(n, "encoder.stages.%d.layers.%" PRId64 ".", stage, i));
      int64_t stride = i == 0 && (stage > 0 || first_downsamples) ? 2 : 1;
      x = residual_block(n, x, width, widths[stage], stride);
      width = widths[stage];
    }
  }
  n->module = "pooler";
  net_value pooled = NET(n, "GlobalAveragePool", x);
  if (head == HEAD_IMAGE_CLASSES) {
    net_output(n, "logits", block_classifier(n, "classifier.1", NET(n, "Flatten", pooled), width),
               NET_LIST(NET_BATCH, NET_DYNAMIC));
  } else {
    net_output(n, "last_hidden_state", x, NET_LIST(NET_BATCH, width, NET_DYNAMIC, NET_DYNAMIC));
    net_output(n, "pooler_output", pooled, NET_LIST(NET_BATCH, width, 1, 1));
  }
}
