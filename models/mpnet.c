// MPNet: RoBERTa's positions, and a learned bias on attention by the distance between tokens.
#include <stdlib.h>

#include "models/architectures.h"
#include "models/text_encoder.h"

static const text_layer_names layer_names = {
    .list = "encoder.layer",
    .qkv = {"attention.attn.q", "attention.attn.k", "attention.attn.v"},
    .projection = "attention.attn.o",
    .attention_norm = "attention.LayerNorm",
    .up = "intermediate.dense",
    .down = "output.dense",
    .output_norm = "output.LayerNorm",
};

// transformers fixes these, whatever the config says.
enum { PAD_ID = 1, BUCKETS_A_SIDE = 16, EXACT_BUCKETS = 8, FARTHEST = 128 };

// Near keys have a bucket each. Beyond them, one starts wherever the distance's square has doubled.
static int64_t bucket_of(int key_minus_query) {
  int distance = abs(key_minus_query), bucket = distance < EXACT_BUCKETS ? distance : EXACT_BUCKETS;
  for (int square = 2 * EXACT_BUCKETS * EXACT_BUCKETS;
       square <= distance * distance && bucket < BUCKETS_A_SIDE - 1; square *= 2) {
    bucket++;
  }
  return bucket + (key_minus_query > 0 ? BUCKETS_A_SIDE : 0);
}

// [heads, queries, keys]. It follows from the length alone, so it is computed once for a plan.
static net_value distance_bias(net *n, const text_encoder *e) {
  int64_t buckets[2 * FARTHEST + 1];
  for (int i = 0; i < MODELS_COUNT(buckets); i++) buckets[i] = bucket_of(i - FARTHEST);
  net_enter(n, "encoder.");
  int64_t rows = config_size(n, "relative_attention_num_buckets", 2 * BUCKETS_A_SIDE);
  net_value table = net_weight(n, "relative_attention_bias.weight", NET_LIST(rows, e->sizes.heads));
  net_value length = NET(n, "Squeeze", net_sizes(n, e->ids, 1, 2));
  net_value keys = NET(n, "Range", net_int(n, 0), length, net_int(n, 1));
  net_value queries = NET(n, "Unsqueeze", keys, NET_INTS(n, 1));
  net_value offsets = NET(n, "Sub", NET(n, "Add", keys, net_int(n, FARTHEST)), queries);
  offsets = NET(n, "Clip", offsets, net_int(n, 0), net_int(n, MODELS_COUNT(buckets) - 1));
  net_value chosen = NET(n, "Gather", net_ints(n, MODELS_COUNT(buckets), buckets), offsets);
  return NET_WITH(n, "Gather", ATTRIBUTES(INTS("axis", 1)), NET(n, "Transpose", table), chosen);
}

void architecture_mpnet(net *n) {
  text_encoder e = text_encoder_start(n, transformer_from_config(n));
  net_value x = text_word_embeddings(n, &e, 30527);
  x = NET(n, "Add", x, text_positions_after_padding(n, &e, text_position_table(n, &e), PAD_ID));
  net_value bias = NET(n, "Add", distance_bias(n, &e), e.padding_bias);
  x = text_encoder_layers(n, &e, &layer_names, x, bias);
  text_encoder_outputs(n, &e, (text_classifier){"classifier.dense", "Tanh", "classifier.out_proj"},
                       x);
}
