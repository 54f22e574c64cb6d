// Each family's problems. The groups batch1 and batch32 are the layers of ResNet-18, ResNet-50,
// MobileNetV2, ViT-B/16, MiniLM-L6 and BERT-base, as pipit plans them.
#include "ops/attention/attention.h"
#include "ops/norm/norm.h"
#include "tools/compare/problems.h"

#define TENSOR(list, ...) \
  problem_tensor(list, OP_COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})
// Far more than any cache holds.
#define LARGE_BYTES ((int64_t)256 << 20)

static const problem_tail bare = {0}, bias = {true}, residual = {true, true};
static const problem_tail relu = {true, false, {OP_ACTIVATION_CLIP, 0, INFINITY}};
static const problem_tail residual_relu = {true, true, {OP_ACTIVATION_CLIP, 0, INFINITY}};
static const problem_tail relu6 = {true, false, {OP_ACTIVATION_CLIP, 0, 6}};
static const problem_tail gelu = {true, false, {OP_ACTIVATION_GELU}};

static void start_group(problem_list *list, const char *group, bool cold) {
  list->group = group;
  list->cold = cold;
}

static void for_both_batches(problem_list *list, void (*add)(problem_list *, int64_t batch)) {
  start_group(list, "batch1", true);
  add(list, 1);
  start_group(list, "batch32", false);
  add(list, 32);
}

// ---- gemm

static void add_encoder(problem_list *list, int64_t rows, int64_t width) {
  problems_add_gemm(list, rows, 3 * width, width, bias);
  problems_add_gemm(list, rows, width, width, residual);
  problems_add_gemm(list, rows, 4 * width, width, gelu);
  problems_add_gemm(list, rows, width, 4 * width, residual);
}

static void add_model_gemms(problem_list *list, int64_t batch) {
  problems_add_gemm(list, batch * 196, 768, 768, bias);  // ViT's patches
  add_encoder(list, batch * 197, 768);
  add_encoder(list, batch * 128, 384);
  add_encoder(list, batch * 128, 768);
  static const int features[] = {512, 2048, 1280, 768};
  for (int i = 0; i < OP_COUNT(features); i++)
    problems_add_gemm(list, batch, 1000, features[i], bias);
}

static void list_gemm(problem_list *list) {
  start_group(list, "square", false);
  for (int size = 2048; size <= 8192; size *= 2) problems_add_gemm(list, size, size, size, bare);
  for_both_batches(list, add_model_gemms);
  static const struct {
    int batch, tokens, n, k;
    const problem_tail *tail;
  } others[] = {
      {1, 1500, 1152, 384, &bias},   {1, 1500, 384, 1536, &residual},  // Whisper tiny
      {1, 1500, 2048, 512, &gelu},                                     // Whisper base
      {1, 257, 1536, 384, &gelu},    {16, 257, 384, 384, &residual},   // DINOv2 small
      {1, 77, 1536, 512, &bias},     {1, 50, 768, 3072, &residual},    // CLIP B/32
      {1, 384, 4096, 1024, &gelu},   {8, 384, 1024, 4096, &residual},  // BERT-large
      {1, 1, 2304, 768, &bias},      {1, 1024, 50257, 768, &bare},     // GPT-2
      {1, 3136, 288, 96, &bias},     {1, 784, 768, 192, &gelu},        // Swin-T
      {8, 49, 768, 3072, &residual},                                   // ConvNeXt-T
      {1, 850, 2048, 256, &relu},    {1, 100, 256, 2048, &residual},   // DETR
      {4, 512, 2048, 512, &bare},                                      // T5-small
      {1, 249, 768, 512, &bias},                                       // wav2vec 2.0
      {1, 1, 4096, 9216, &relu},                                       // AlexNet
      {1, 64, 5632, 2048, &bare},                                      // TinyLlama
  };
  for (int i = 0; i < OP_COUNT(others); i++) {
    start_group(list, "others", others[i].batch == 1);
    problems_add_gemm(list, (int64_t)others[i].batch * others[i].tokens, others[i].n, others[i].k,
                      *others[i].tail);
  }
}

// ---- linear

static void add_decoder(problem_list *list, int64_t rows, int64_t width, int64_t keys,
                        int64_t hidden, int bits) {
  static const problem_tail added = {false, true}, swish = {.epilogue = {OP_ACTIVATION_SWISH}};
  bool few = rows == 1;
  problems_add_linear(list, (problem_linear){rows, width + 2 * keys, width, bits, few}, bare);
  problems_add_linear(list, (problem_linear){rows, width, width, bits}, added);
  problems_add_linear(list, (problem_linear){rows, hidden, width, bits, few, true}, swish);
  problems_add_linear(list, (problem_linear){rows, width, hidden, bits}, added);
}

// The layers are those of SmolLM2-135M and Llama 3.2 1B.
static void list_linear(problem_list *list) {
  for (int bits = 0; bits <= 8; bits += 4) {
    start_group(list, "token", true);
    add_decoder(list, 1, 576, 192, 1536, bits);
    add_decoder(list, 1, 2048, 512, 8192, bits);
    problems_add_linear(list, (problem_linear){1, 8192, 2048, bits}, bare);
    problems_add_linear(list, (problem_linear){1, 49152, 576, bits, true}, bare);
  }
  for (int form = 1; form < 4; form++) {
    problems_add_linear(
        list, (problem_linear){1, 8192, 2048, 4, .has_zeros = form & 1, .wide_scales = form >> 1},
        bare);
  }
  start_group(list, "few", true);
  for (int rows = 1; rows <= 4; rows *= 2) {
    problems_add_linear(list, (problem_linear){rows, 1000, 512}, bias);
    problems_add_linear(list, (problem_linear){rows, 1000, 2048}, bias);
    problems_add_linear(list, (problem_linear){rows, 8192, 2048}, bias);
    problems_add_linear(list, (problem_linear){rows, 8192, 2048, 4}, bias);
  }
  start_group(list, "prompt", true);
  for (int rows = 32; rows <= 512; rows *= 16) {
    add_decoder(list, rows, 576, 192, 1536, 4);
    add_decoder(list, rows, 2048, 512, 8192, 4);
    problems_add_linear(list, (problem_linear){rows, 8192, 2048, 8}, bare);
  }
  problems_add_linear(list, (problem_linear){128, 1536, 384, 4}, gelu);
  problems_add_linear(list, (problem_linear){128, 768, 3072, 4}, residual);
}

// ---- conv

typedef struct picture {
  int64_t batch, channels, size;
} picture;

// A filter as large as its stride cuts patches; any other is padded to keep the size.
static picture add_conv(problem_list *list, picture x, int64_t filters, int64_t kernel,
                        int64_t stride, int64_t groups, problem_tail tail) {
  int64_t pad = kernel == stride ? 0 : kernel / 2;
  const int64_t strides[] = {stride, stride}, pads[] = {pad, pad, pad, pad};
  problems_add_conv(
      list, TENSOR(list, x.batch, x.channels, x.size, x.size),
      TENSOR(list, filters, x.channels / groups, kernel, kernel),
      OP_ATTRS(OP_INTS("strides", 2, strides), OP_INTS("pads", 4, pads), OP_INT("group", groups)),
      tail);
  return (picture){x.batch, filters, x.size / stride};
}

// A stage's later blocks repeat its second.
static void add_resnet(problem_list *list, picture x, bool bottleneck) {
  x = add_conv(list, x, 64, 7, 2, 1, relu);
  x.size /= 2;
  for (int block = 0; block < 8; block++) {
    int64_t width = 64 << block / 2, filters = bottleneck ? 4 * width : width;
    int64_t stride = block > 0 && block % 2 == 0 ? 2 : 1;
    picture y = bottleneck ? add_conv(list, x, width, 1, 1, 1, relu) : x;
    y = add_conv(list, y, width, 3, stride, 1, relu);
    if (filters != x.channels) add_conv(list, x, filters, 1, stride, 1, bias);
    x = add_conv(list, y, filters, bottleneck ? 1 : 3, 1, 1, residual_relu);
  }
}

static void add_mobilenet(problem_list *list, picture x) {
  static const struct {
    int64_t expansion, filters, blocks, stride;
  } stages[] = {{1, 16, 1, 1}, {6, 24, 2, 2},  {6, 32, 3, 2}, {6, 64, 4, 2},
                {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}};
  x = add_conv(list, x, 32, 3, 2, 1, relu6);
  for (int i = 0; i < OP_COUNT(stages); i++) {
    for (int block = 0; block < stages[i].blocks; block++) {
      int64_t width = stages[i].expansion * x.channels;
      if (width > x.channels) x = add_conv(list, x, width, 1, 1, 1, relu6);
      x = add_conv(list, x, width, 3, block ? 1 : stages[i].stride, width, relu6);
      x = add_conv(list, x, stages[i].filters, 1, 1, 1, block ? residual : bias);
    }
  }
  add_conv(list, x, 1280, 1, 1, 1, relu6);
}

static void add_model_convs(problem_list *list, int64_t batch) {
  picture image = {batch, 3, 224};
  add_resnet(list, image, false);
  add_resnet(list, image, true);
  add_mobilenet(list, image);
}

static void add_volume(problem_list *list, int64_t channels, int64_t frames, int64_t size,
                       int64_t filters, int64_t stride) {
  const int64_t strides[] = {stride, stride, stride}, pads[] = {1, 1, 1, 1, 1, 1};
  problems_add_conv(list, TENSOR(list, 1, channels, frames, size, size),
                    TENSOR(list, filters, channels, 3, 3, 3),
                    OP_ATTRS(OP_INTS("strides", 3, strides), OP_INTS("pads", 6, pads)), relu);
}

static void add_rarer_convs(problem_list *list) {
  start_group(list, "volumes", true);
  for (int stage = 0; stage < 4; stage++) {  // R3D-18
    add_volume(list, 64 << stage, 16 >> stage, 56 >> stage, 64 << stage, 1);
  }
  add_volume(list, 64, 16, 56, 128, 2);
  add_volume(list, 32, 64, 64, 32, 1);  // a 3-D U-Net
  start_group(list, "transposed", false);
  problems_add_transposed(list, TENSOR(list, 1, 128, 256, 256), 64, 2, 2, bias);  // U-Net
  problems_add_transposed(list, TENSOR(list, 1, 512, 64, 64), 256, 2, 2, bias);
  problems_add_transposed(list, TENSOR(list, 16, 512, 4, 4), 256, 4, 2, relu);  // DCGAN
  problems_add_transposed(list, TENSOR(list, 16, 128, 16, 16), 64, 4, 2, relu);
  problems_add_transposed(list, TENSOR(list, 1, 256, 32, 32), 256, 4, 2, relu);  // a pose estimator
  start_group(list, "narrow", false);
  add_conv(list, (picture){1, 32, 512}, 32, 3, 1, 1, relu);
  add_conv(list, (picture){1, 64, 256}, 3, 3, 1, 1, bias);
  add_conv(list, (picture){1, 12, 208}, 16, 3, 1, 1, relu);
  add_conv(list, (picture){8, 128, 56}, 128, 3, 1, 32, relu);
  add_conv(list, (picture){8, 320, 14}, 320, 3, 1, 20, relu);
  add_conv(list, (picture){1, 256, 128}, 150, 1, 1, 1, bias);
}

static void list_conv(problem_list *list) {
  for_both_batches(list, add_model_convs);
  static const problem_tail swish = {true, false, {OP_ACTIVATION_SWISH}};
  static const struct {
    picture x;
    int filters, kernel, stride, groups;
    const problem_tail *tail;
  } others[] = {
      {{1, 128, 112}, 128, 3, 1, 1, &relu},
      {{8, 512, 28}, 512, 3, 1, 1, &relu},  // VGG-16
      {{1, 32, 160}, 64, 3, 2, 1, &swish},
      {{1, 64, 80}, 80, 3, 1, 1, &swish},  // YOLOv8n
      {{1, 384, 20}, 256, 1, 1, 1, &swish},
      {{1, 240, 28}, 240, 5, 1, 240, &swish},
      {{1, 672, 14}, 112, 1, 1, 1, &residual},  // EfficientNet-B0
      {{1, 3, 224}, 96, 4, 4, 1, &bias},
      {{8, 192, 28}, 192, 7, 1, 192, &bias},  // ConvNeXt-T
      {{1, 384, 14}, 768, 2, 2, 1, &bias},
      {{1, 256, 28}, 256, 3, 1, 32, &relu},  // ResNeXt-50
      {{1, 48, 35}, 64, 5, 1, 1, &relu},
      {{16, 768, 17}, 192, 1, 1, 1, &relu},  // Inception v3
      {{1, 128, 28}, 32, 3, 1, 1, &bare},
      {{16, 992, 14}, 128, 1, 1, 1, &relu},  // DenseNet-121
      {{1, 48, 13}, 192, 3, 1, 1, &relu},    // SqueezeNet
      {{1, 64, 256}, 64, 3, 1, 1, &relu},
      {{1, 1024, 32}, 512, 3, 1, 1, &relu},  // U-Net
      {{1, 116, 14}, 116, 1, 1, 1, &relu},   // ShuffleNet v2
      {{1, 3, 224}, 384, 14, 14, 1, &bias},  // DINOv2 small
  };
  for (int i = 0; i < OP_COUNT(others); i++) {
    start_group(list, "others", others[i].x.batch == 1);
    add_conv(list, others[i].x, others[i].filters, others[i].kernel, others[i].stride,
             others[i].groups, *others[i].tail);
  }
  add_rarer_convs(list);
}

// ---- attention

// Q, K and V lie as their joined GEMM leaves them.
static void add_attention(problem_list *list, int64_t batch, int64_t tokens, int64_t width,
                          bool causal, bool masked) {
  const int64_t heads = 12, row = 3 * heads * width;
  pipit_tensor q = TENSOR(list, batch, heads, tokens, width), mask = {0};
  memcpy(q.strides, (int64_t[]){tokens * row, width, row, 1}, 4 * sizeof *q.strides);
  if (masked) {
    pipit_tensor keys = TENSOR(list, batch, 1, 1, tokens);
    pipit_tensor scores = TENSOR(list, batch, heads, tokens, tokens);
    mask = op_broadcast_view(&keys, &scores);
  }
  problem *added =
      problems_add(list,
                   causal   ? "causal"
                   : masked ? "masked"
                            : "plain",
                   "pipit.Attention",
                   OP_ATTRS(OP_FLOAT("scale", 1 / sqrtf((float)width)), OP_INT("causal", causal)),
                   (pipit_tensor[]){q, q, q, mask}, ATTENTION_MASK + masked);
  if (added) added->ranges[ATTENTION_Q] = 4;  // or the softmax would be nearly flat
}

static void add_model_attentions(problem_list *list, int64_t batch) {
  add_attention(list, batch, 197, 64, false, false);
  add_attention(list, batch, 128, 32, false, false);
  add_attention(list, batch, 128, 64, false, false);
}

static void list_attention(problem_list *list) {
  for_both_batches(list, add_model_attentions);
  start_group(list, "others", false);
  add_attention(list, 8, 384, 64, false, true);
  add_attention(list, 1, 1500, 64, false, false);
  add_attention(list, 1, 1024, 64, true, false);
  add_attention(list, 4, 512, 128, true, false);
}

// ---- decoding

// The heads are those of SmolLM2-135M, Llama 3.2 1B and Qwen3-0.6B.
static void list_decoding(problem_list *list) {
  static const int heads[][3] = {{9, 3, 64}, {32, 8, 64}, {16, 8, 128}};
  static const double positions[] = {0, 100, 2048, 7680};
  for (int tokens = 1; tokens <= 512; tokens *= 512) {
    start_group(list, tokens == 1 ? "token" : "prompt", false);
    for (int i = 0; i < OP_COUNT(heads); i++) {
      for (int at = tokens == 1; at < OP_COUNT(positions); at += tokens == 1 ? 1 : 2) {
        problems_add_cached(list, TENSOR(list, 1, tokens, heads[i][0], heads[i][2]), heads[i][1],
                            8192, &positions[at]);
      }
    }
  }
  static const struct {
    const char *label;
    double sampling[4];
  } choices[] = {{"greedy", {0}},
                 {"draw", {1}},
                 {"top-k top-p penalty", {1, 50, 0.9, 1.1}},
                 {"top-p", {1, 0, 0.9}},
                 {"flat top-p", {700, 0, 0.9}}};
  start_group(list, "choice", false);
  for (int i = 0; i < OP_COUNT(choices); i++)
    problems_add_choice(list, choices[i].label, 151936, choices[i].sampling);
}

// ---- Families that memory bounds

// A matrix of LARGE_BYTES.
static pipit_tensor large(problem_list *list, int64_t columns) {
  start_group(list, "large", false);
  return TENSOR(list, LARGE_BYTES / (list->math == OP_MATH_FP16 ? 2 : 4) / columns, columns);
}

static void add_norm(problem_list *list, pipit_tensor x, norm_kind kind, bool adds) {
  pipit_tensor row = TENSOR(list, x.shape[1]), none = {0};
  problem *added = problems_add(
      list,
      adds               ? "add layer"
      : kind == NORM_RMS ? "rms"
                         : "layer",
      "pipit.RowNorm", OP_ATTRS(OP_INT("kind", kind), OP_FLOAT("epsilon", 1e-5f)),
      (pipit_tensor[]){x, row, kind == NORM_RMS ? none : row, adds ? x : none}, NORM_INPUTS);
  if (added) added->constants = 1u << NORM_SCALE | 1u << NORM_BIAS;
}

static void add_model_norms(problem_list *list, int64_t batch) {
  add_norm(list, TENSOR(list, batch * 197, 768), NORM_LAYER, false);
  add_norm(list, TENSOR(list, batch * 128, 384), NORM_LAYER, false);
  add_norm(list, TENSOR(list, batch * 128, 768), NORM_LAYER, false);
}

static void list_norm(problem_list *list) {
  add_norm(list, large(list, 768), NORM_LAYER, false);
  add_norm(list, large(list, 4096), NORM_LAYER, false);
  add_norm(list, large(list, 1024), NORM_LAYER, true);
  add_norm(list, large(list, 2048), NORM_RMS, false);
  for_both_batches(list, add_model_norms);
}

static void add_softmax(problem_list *list, pipit_tensor x) {
  problem *added = problems_add(list, "softmax", "Softmax", OP_NO_ATTRS, &x, 1);
  if (added) added->ranges[0] = 2;
}

static void add_model_softmaxes(problem_list *list, int64_t batch) {
  add_softmax(list, TENSOR(list, batch * 12 * 197, 197));
  add_softmax(list, TENSOR(list, batch * 12 * 128, 128));
}

static void list_softmax(problem_list *list) {
  add_softmax(list, large(list, 128));
  add_softmax(list, large(list, 1024));
  add_softmax(list, large(list, 4096));
  for_both_batches(list, add_model_softmaxes);
}

static void add_pool(problem_list *list, const char *label, const char *op, picture x,
                     int64_t kernel, int64_t stride) {
  int64_t pad = kernel == stride ? 0 : kernel / 2;
  const int64_t shape[] = {kernel, kernel}, strides[] = {stride, stride},
                pads[] = {pad, pad, pad, pad};
  pipit_tensor pixels = TENSOR(list, x.batch, x.channels, x.size, x.size);
  op_layout_channels_last(&pixels, 1);
  problem *added = problems_add(list, label, op,
                                OP_ATTRS(OP_INTS("kernel_shape", 2, shape),
                                         OP_INTS("strides", 2, strides), OP_INTS("pads", 4, pads)),
                                &pixels, 1);
  if (added) op_layout_channels_last(&added->outputs[0], 1);
}

static void add_model_pools(problem_list *list, int64_t batch) {
  add_pool(list, "max k3 s2", "MaxPool", (picture){batch, 64, 112}, 3, 2);          // ResNet
  add_pool(list, "max k2 s2", "MaxPool", (picture){batch, 64, 224}, 2, 2);          // VGG
  add_pool(list, "max k5", "MaxPool", (picture){batch, 128, 20}, 5, 1);             // YOLOv8n
  add_pool(list, "average k2 s2", "AveragePool", (picture){batch, 128, 56}, 2, 2);  // DenseNet
  add_pool(list, "average k3", "AveragePool", (picture){batch, 768, 17}, 3, 1);     // Inception
}

// Pooling has no weights to keep cold.
static void list_pool(problem_list *list) {
  start_group(list, "batch1", false);
  add_model_pools(list, 1);
  start_group(list, "batch32", false);
  add_model_pools(list, 32);
}

static void add_reduce(problem_list *list, const char *label, const char *op, pipit_tensor x,
                       int64_t axis) {
  pipit_tensor axes = op_tensor(PIPIT_INT64, 1, &(int64_t){1});
  axes.data = &axis;
  problems_add(list, label, op, OP_NO_ATTRS, (pipit_tensor[]){x, axes}, 2);
}

static void list_reduce(problem_list *list) {
  add_reduce(list, "row sums", "ReduceSum", large(list, 1024), 1);
  add_reduce(list, "row sums", "ReduceSum", large(list, 32768), 1);
  add_reduce(list, "row maxima", "ReduceMax", large(list, 256), 1);
  add_reduce(list, "column sums", "ReduceSum", large(list, 8192), 0);
}

static void list_elementwise(problem_list *list) {
  pipit_tensor x = large(list, 4096), row = TENSOR(list, 4096);
  problems_add(list, "relu", "Relu", OP_NO_ATTRS, &x, 1);
  problems_add(list, "gelu", "pipit.Gelu", OP_NO_ATTRS, &x, 1);
  problems_add(list, "add", "Add", OP_NO_ATTRS, (pipit_tensor[]){x, x}, 2);
  problems_add(list, "add a row to", "Add", OP_NO_ATTRS, (pipit_tensor[]){x, row}, 2);
}

// A dense copy of `x`, whose axes lie in memory in this order.
static void add_transpose(problem_list *list, const char *label, pipit_tensor x, const int *order) {
  op_layout_ordered(&x, order, 1);
  problems_add(list, label, "pipit.Copy", OP_NO_ATTRS, &x, 1);
}

static void list_transpose(problem_list *list) {
  pipit_tensor matrix = large(list, 8192);
  int64_t batch = pipit_tensor_count(&matrix) >> 20;
  add_transpose(list, "matrix", matrix, (int[]){1, 0});
  add_transpose(list, "NHWC to NCHW", TENSOR(list, batch, 256, 64, 64), (int[]){0, 2, 3, 1});
  add_transpose(list, "heads", TENSOR(list, batch, 16, 1024, 64), (int[]){0, 2, 1, 3});
}

const problem_family problem_families[] = {
    {"gemm", list_gemm},
    {"linear", list_linear},
    {"conv", list_conv},
    {"attention", list_attention},
    {"decoding", list_decoding},
    {"norm", list_norm},
    {"softmax", list_softmax},
    {"pool", list_pool},
    {"reduce", list_reduce},
    {"elementwise", list_elementwise},
    {"transpose", list_transpose},
    {"memory"},
    {NULL},
};
