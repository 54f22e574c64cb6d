// Angles are rounded to float32 where transformers rounds them, since a far position magnifies a
// frequency's last bit.
#include "models/rotary.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MOST_PAIRS 128
#define LONGEST_CONTEXT (1 << 24)

typedef struct rotation {
  int pairs;
  double base, factor;
  double trained;  // the positions that the model had before it was scaled
  float frequencies[MOST_PAIRS];
  double amplitude;
} rotation;

// Newer configs have one object for it all. Older ones keep the base outside theirs.
static const json_t *scaling_of(net *n) {
  const json_t *older = json_object_get(n->config, "rope_scaling");
  const char *key = older && !json_is_null(older) ? "rope_scaling" : "rope_parameters";
  const json_t *scaling = json_object_get(n->config, key), *value;
  if (scaling && !json_is_null(scaling) && !json_is_object(scaling)) {
    CONFIG_FAIL(n, PIPIT_INVALID, "%s must be an object", key);
  }
  const char *inner;
  json_object_foreach((json_t *)scaling, inner, value) {
    if (!json_is_object(value)) continue;
    CONFIG_FAIL(n, PIPIT_UNSUPPORTED, "pipit does not implement %s for each type of layer", key);
  }
  return scaling;
}

// A number above 0. Where `usual` is NAN, it must be given.
static double positive(net *n, const json_t *object, const char *key, double usual) {
  const json_t *value = json_object_get(object, key);
  double number = value && !json_is_null(value) ? json_number_value(value) : usual;
  if (number > 0) return number;
  CONFIG_FAIL(n, PIPIT_INVALID, "the rotary embedding needs its %s to be a number above 0", key);
  return 1;
}

static const char *type_of(net *n, const json_t *scaling) {
  const json_t *whole = n->config;
  n->config = scaling;
  const char *type = config_text(n, "rope_type", config_text(n, "type", "default"));
  n->config = whole;
  return type;
}

static double trained_positions(net *n, const json_t *scaling, int64_t usual) {
  const char *key = "original_max_position_embeddings";
  double positions = (double)config_size(n, "max_position_embeddings", usual);
  return positive(n, n->config, key, positive(n, scaling, key, positions));
}

int64_t rotary_longest_context(net *n, int64_t usual) {
  const json_t *scaling = scaling_of(n);
  double longest = (double)config_size(n, "max_position_embeddings", usual);
  // Qwen's instructions for long texts add YaRN, and leave max_position_embeddings as it is.
  if (!strcmp(type_of(n, scaling), "yarn")) {
    longest =
        fmax(longest, trained_positions(n, scaling, usual) * positive(n, scaling, "factor", 1));
  }
  return (int64_t)fmin(longest, LONGEST_CONTEXT);
}

// Slows a frequency by the factor, but for the share `kept`.
static void blend(rotation *r, int pair, double kept) {
  double share = fmin(fmax(kept, 0), 1);
  r->frequencies[pair] = (float)(r->frequencies[pair] * (share + (1 - share) / r->factor));
}

static void scale_llama3(net *n, const json_t *scaling, rotation *r) {
  double low = positive(n, scaling, "low_freq_factor", NAN);
  double high = positive(n, scaling, "high_freq_factor", NAN);
  for (int i = 0; i < r->pairs; i++) {
    double turns = r->trained * r->frequencies[i] / (2 * M_PI);
    blend(r, i, turns < low ? 0 : turns > high ? 1 : (turns - low) / (high - low));
  }
}

// The pair that turns this often over the trained positions.
static double pair_with_turns(const rotation *r, double turns) {
  return r->pairs * log(r->trained / (turns * 2 * M_PI)) / log(r->base);
}

static double yarn_amplitude(const rotation *r, double strength) {
  return 1 + 0.1 * strength * log(fmax(r->factor, 1));
}

static void scale_yarn(net *n, const json_t *scaling, rotation *r) {
  double first = pair_with_turns(r, positive(n, scaling, "beta_fast", 32));
  double last = pair_with_turns(r, positive(n, scaling, "beta_slow", 1));
  bool truncates = !json_is_false(json_object_get(scaling, "truncate"));
  first = fmax(truncates ? floor(first) : first, 0);
  last = fmin(truncates ? ceil(last) : last, 2 * r->pairs - 1);
  for (int i = 0; i < r->pairs; i++)
    blend(r, i, 1 - (i - first) / (last == first ? 1e-3 : last - first));
  double own = json_number_value(json_object_get(scaling, "mscale"));
  double all = json_number_value(json_object_get(scaling, "mscale_all_dim"));
  double usual =
      own != 0 && all != 0 ? yarn_amplitude(r, own) / yarn_amplitude(r, all) : yarn_amplitude(r, 1);
  r->amplitude = positive(n, scaling, "attention_factor", usual);
}

static void scale(net *n, const json_t *scaling, int64_t usual_positions, rotation *r) {
  const char *type = type_of(n, scaling);
  // Dynamic scaling starts only past the longest context.
  if (!strcmp(type, "default") || !strcmp(type, "dynamic")) return;
  r->trained = trained_positions(n, scaling, usual_positions);
  if (!strcmp(type, "yarn")) {
    double positions = (double)config_size(n, "max_position_embeddings", usual_positions);
    r->factor = positive(n, scaling, "factor", positions / r->trained);
    scale_yarn(n, scaling, r);
  } else if (!strcmp(type, "llama3")) {
    r->factor = positive(n, scaling, "factor", NAN);
    scale_llama3(n, scaling, r);
  } else if (!strcmp(type, "linear")) {
    r->factor = positive(n, scaling, "factor", NAN);
    for (int i = 0; i < r->pairs; i++) blend(r, i, 0);
  } else {
    CONFIG_FAIL(n, PIPIT_UNSUPPORTED,
                "pipit does not implement the rope_type '%.64s', only default, dynamic, linear, "
                "llama3 and yarn",
                type);
  }
}

static net_value add_table(net *n, const rotation *r, float (*function)(float)) {
  int64_t rows = n->sizes.context;
  float *table = net_ok(n) ? malloc((size_t)rows * r->pairs * sizeof *table) : NULL;
  if (!table) NET_FAIL(n, PIPIT_OUT_OF_MEMORY, "out of host memory");
  for (int64_t row = 0; table && row < rows; row++) {
    for (int i = 0; i < r->pairs; i++) {
      table[row * r->pairs + i] = function((float)row * r->frequencies[i]) * (float)r->amplitude;
    }
  }
  net_value added =
      net_constant(n, (pipit_tensor){table, PIPIT_FLOAT32, .rank = 2, .shape = {rows, r->pairs}});
  free(table);
  return added;
}

void rotary_add_tables(net *n, decoding *d, int64_t head_size, int64_t usual_positions) {
  const json_t *scaling = scaling_of(n);
  const char *partial = "partial_rotary_factor";
  if (positive(n, scaling, partial, positive(n, n->config, partial, 1)) != 1) {
    CONFIG_FAIL(n, PIPIT_UNSUPPORTED, "pipit does not implement a %s other than 1", partial);
  }
  if (head_size % 2 || head_size < 2 || head_size > 2 * MOST_PAIRS) {
    CONFIG_FAIL(n, PIPIT_UNSUPPORTED, "a head's size must be even, and from 2 to %d",
                2 * MOST_PAIRS);
    return;
  }
  rotation r = {
      .pairs = (int)head_size / 2,
      .base = positive(n, scaling, "rope_theta", positive(n, n->config, "rope_theta", 1e4)),
      .amplitude = 1};
  for (int i = 0; i < r.pairs; i++) {
    r.frequencies[i] = 1 / powf((float)r.base, (float)i / (float)r.pairs);
  }
  scale(n, scaling, usual_positions, &r);
  n->module = "rotary";
  d->cosines = add_table(n, &r, cosf);
  d->sines = add_table(n, &r, sinf);
}
