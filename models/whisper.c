// Whisper. As one model, for `run` and the other tools, it is the features and the encoder.
#include "models/whisper.h"

#include <inttypes.h>
#include <string.h>

#include "models/architectures.h"
#include "models/blocks.h"

typedef struct whisper_sizes {
  transformer encoder, decoder;
  int64_t bands, positions, frames;  // of a window
  int64_t vocabulary, context;
} whisper_sizes;

static transformer stack_from_config(net *n, const char *side) {
  transformer t = {.layers = config_size(n, net_text(n, "%s_layers", side), 4),
                   .width = config_size(n, "d_model", 384),
                   .heads = config_size(n, net_text(n, "%s_attention_heads", side), 6),
                   .inner_width = config_size(n, net_text(n, "%s_ffn_dim", side), 1536),
                   .epsilon = 1e-5f,
                   .activation = {"activation_function", "gelu"}};
  t.head_size = transformer_head_size(n, t.width, t.heads);
  return t;
}

static whisper_sizes sizes_from_config(net *n) {
  const char *class =
      json_string_value(json_array_get(json_object_get(n->config, "architectures"), 0));
  if (class && strstr(class, "For") && !strstr(class, "ForConditionalGeneration")) {
    CONFIG_FAIL(n, PIPIT_UNSUPPORTED, "pipit does not implement %s; export the model to ONNX",
                class);
  }
  int64_t positions = config_size(n, "max_source_positions", 1500);
  return (whisper_sizes){.encoder = stack_from_config(n, "encoder"),
                         .decoder = stack_from_config(n, "decoder"),
                         .bands = config_size(n, "num_mel_bins", 80),
                         .positions = positions,
                         .frames = positions * WHISPER_FRAMES_A_POSITION,
                         .vocabulary = config_size(n, "vocab_size", 51865),
                         .context = config_size(n, "max_target_positions", WHISPER_USUAL_CONTEXT)};
}

static net_value swap_last_axes(net *n, net_value x) {
  return NET_WITH(n, "Transpose", ATTRIBUTES(INTS("perm", 0, 2, 1)), x);
}

// `part` is 'q', 'k' or 'v'. The keys have no bias.
static net_value project(net *n, const transformer *t, const char *module, char part, net_value x) {
  module = net_text(n, "%s.%c_proj", module, part);
  return (part == 'k' ? block_unbiased_linear : block_linear)(n, module, x, t->width, t->width);
}

static net_value add_attended(net *n, const transformer *t, const char *module, net_value attended,
                              net_value x) {
  module = net_text(n, "%s.out_proj", module);
  return NET(n, "Add", block_linear(n, module, attended, t->width, t->width), x);
}

static net_value add_feed_forward(net *n, const transformer *t, net_value x) {
  net_value y = block_layer_norm(n, t, "final_layer_norm", x);
  return NET(n, "Add", block_feed_forward(n, t, "fc1", "fc2", y), x);
}

// ---- Features

static int64_t samples_of_whole_frames(const whisper_sizes *s) {
  return (s->frames - 1) * MEL_HOP + MEL_FRAME_LENGTH;
}

static void write_features(net *n) {
  whisper_sizes s = sizes_from_config(n);
  net_value samples =
      net_input(n, "samples", PIPIT_FLOAT32, NET_LIST(1, samples_of_whole_frames(&s)));
  net_value limits = net_input(n, "limits", PIPIT_FLOAT32, NET_LIST(2));
  net_value frames =
      NET(n, "Range", net_float(n, 0), net_float(n, (float)s.frames), net_float(n, 1));
  net_value heard =
      NET(n, "Less", NET(n, "Unsqueeze", frames, NET_INTS(n, 1)), net_select(n, limits, 0, 0));
  net_value levels =
      NET(n, "Where", heard, mel_levels(n, samples, s.bands), net_float(n, MEL_LEAST_LEVEL));
  net_value peak = NET(n, "Max", mel_peak(n, levels), net_select(n, limits, 0, 1));
  net_value features = NET(n, "Where", heard, mel_scale(n, levels, peak), net_float(n, 0));
  net_output(n, "input_features", features, NET_LIST(1, s.frames, s.bands));
  net_output(n, "peak", peak, NET_LIST(1, 1, 1));
}

// ---- The encoder

static net_value convolve(net *n, const char *module, net_value x, int64_t from, int64_t to,
                          int64_t stride) {
  net_value weight = net_weight(n, net_text(n, "%s.weight", module), NET_LIST(to, from, 3));
  net_value bias = net_weight(n, net_text(n, "%s.bias", module), NET_LIST(to));
  x = NET_WITH(n, "Conv", ATTRIBUTES(INTS("pads", 1, 1), INTS("strides", stride)), x, weight, bias);
  return NET(n, "Gelu", x);
}

// Takes [batch, bands, frames], and gives [batch, positions, width].
static net_value encode(net *n, const whisper_sizes *s, net_value x) {
  const transformer *t = &s->encoder;
  net_enter(n, "encoder.");
  x = convolve(n, "conv1", x, s->bands, t->width, 1);
  x = swap_last_axes(n, convolve(n, "conv2", x, t->width, t->width, WHISPER_FRAMES_A_POSITION));
  x = NET(n, "Add", x, net_weight(n, "embed_positions.weight", NET_LIST(s->positions, t->width)));
  for (int64_t i = 0; i < t->layers && net_ok(n); i++) {
    net_enter(n, net_text(n, "encoder.layers.%" PRId64 ".", i));
    net_value y = block_layer_norm(n, t, "self_attn_layer_norm", x), qkv[3];
    for (int part = 0; part < 3; part++) qkv[part] = project(n, t, "self_attn", "qkv"[part], y);
    x = add_attended(n, t, "self_attn", block_attention(n, t, qkv[0], qkv[1], qkv[2], NULL), x);
    x = add_feed_forward(n, t, x);
  }
  net_enter(n, "encoder.");
  return block_layer_norm(n, t, "layer_norm", x);
}

void architecture_whisper(net *n) {
  whisper_sizes s = sizes_from_config(n);
  int64_t length = s.frames * MEL_HOP, before = MEL_FRAME_LENGTH / 2;
  net_value x = net_input(n, "waveform", PIPIT_FLOAT32, NET_LIST(NET_BATCH, length));
  net_value pads = NET_INTS(n, 0, before, 0, samples_of_whole_frames(&s) - length - before);
  x = mel_levels(n, NET_WITH(n, "Pad", ATTRIBUTES(STRING("mode", "reflect")), x, pads), s.bands);
  x = swap_last_axes(n, mel_scale(n, x, mel_peak(n, x)));
  net_output(n, "last_hidden_state", encode(n, &s, x),
             NET_LIST(NET_BATCH, s.positions, s.encoder.width));
  net_output(n, "input_features", x, NET_LIST(NET_BATCH, s.bands, s.frames));
}

static net_value by_head(net *n, const transformer *t, net_value x) {
  return NET(n, "Reshape", x, NET_INTS(n, 1, -1, t->heads, t->head_size));
}

static const char *cache_name(net *n, const char *module, char part) {
  return net_text(n, "%s%s.%c", n->scope, module, part);
}

static void write_encoder(net *n) {
  whisper_sizes s = sizes_from_config(n);
  const transformer *t = &s.decoder;
  net_value x = net_input(n, "input_features", PIPIT_FLOAT32, NET_LIST(1, s.frames, s.bands));
  x = encode(n, &s, swap_last_axes(n, x));
  for (int64_t i = 0; i < t->layers && net_ok(n); i++) {
    net_enter(n, net_text(n, "decoder.layers.%" PRId64 ".", i));
    for (const char *part = "kv"; *part; part++) {
      net_value y = by_head(n, t, project(n, t, "encoder_attn", *part, x));
      y = NET_WITH(n, "Transpose", ATTRIBUTES(INTS("perm", 0, 2, 1, 3)), y);
      net_output(n, cache_name(n, "encoder_attn", *part), y,
                 NET_LIST(1, t->heads, s.positions, t->head_size));
    }
  }
}

// ---- The decoder

// With a `position`, the token's own key and value join the caches there.
static net_value add_cached_attention(net *n, const transformer *t, const char *module,
                                      int64_t capacity, net_value position, net_value x) {
  net_value y = block_layer_norm(n, t, net_text(n, "%s_layer_norm", module), x);
  net_value query = by_head(n, t, project(n, t, module, 'q', y)), caches[2], own[2] = {"", ""};
  for (int i = 0; i < 2; i++) {
    caches[i] = net_state(n, cache_name(n, module, "kv"[i]), PIPIT_FLOAT32,
                          NET_LIST(1, t->heads, capacity, t->head_size));
    if (position) own[i] = by_head(n, t, project(n, t, module, "kv"[i], y));
  }
  y = NET(n, "pipit.CachedAttention", query, caches[0], caches[1], own[0], own[1],
          position ? position : "");
  return add_attended(n, t, module, NET(n, "Reshape", y, NET_INTS(n, 1, -1, t->width)), x);
}

static void write_decoder(net *n) {
  whisper_sizes s = sizes_from_config(n);
  const transformer *t = &s.decoder;
  net_value token = net_input(n, "token", PIPIT_INT32, NET_LIST(2));
  net_value position = net_slice(n, token, 0, 1, 2);
  net_enter(n, "decoder.");
  net_value table = net_stored_weight(n, "embed_tokens.weight", NET_LIST(s.vocabulary, t->width));
  net_value x = net_to_float(n, NET(n, "Gather", table, net_slice(n, token, 0, 0, 1)));
  x = NET(n, "Add", x, block_embedding(n, "embed_positions", position, s.context, t->width));
  x = NET(n, "Unsqueeze", x, NET_INTS(n, 0));
  for (int64_t i = 0; i < t->layers && net_ok(n); i++) {
    net_enter(n, net_text(n, "decoder.layers.%" PRId64 ".", i));
    x = add_cached_attention(n, t, "self_attn", s.context, position, x);
    x = add_cached_attention(n, t, "encoder_attn", s.positions, NULL, x);
    x = add_feed_forward(n, t, x);
  }
  net_enter(n, "decoder.");
  x = block_layer_norm(n, t, "layer_norm", x);
  net_enter_head(n);
  if (config_flag(n, "tie_word_embeddings", true)) {
    x = block_product(n, x, table, n->options.weights);
  } else {
    x = block_unbiased_linear(n, "proj_out", x, t->width, s.vocabulary);
  }
  net_output(n, "logits", x, NET_LIST(1, 1, s.vocabulary));
}

static pipit_status build(void (*part)(net *), const char *folder, net n, pipit_model **model) {
  checkpoint *weights = NULL;
  if (part != write_features) MODELS_TRY(checkpoint_open(folder, &weights));
  n.weights = weights;
  return models_status_in(folder, net_complete(&n, part, "model.", model));
}

pipit_status whisper_load(const char *folder, const json_t *config, decoder_weights kind,
                          whisper *models) {
  *models = (whisper){0};
  net blank = {config, .options = {.weights = kind}};
  // The encoder comes first, since its weights hold the config's sizes to what the files have.
  MODELS_TRY(build(write_encoder, folder, blank, &models->encoder));
  MODELS_TRY(build(write_features, folder, blank, &models->features));
  return build(write_decoder, folder, blank, &models->decoder);
}

void whisper_destroy(whisper *models) {
  pipit_model_destroy(models->features);
  pipit_model_destroy(models->encoder);
  pipit_model_destroy(models->decoder);
}
