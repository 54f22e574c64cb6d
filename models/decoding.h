// What decoders share: their state, their input and their outputs, as models/sequence.c uses them.
//
// A run reads the tokens of its input, of which the cursor gives the position and the count; the
// rest are padding. With no tokens in its input, it reads the one that the last run chose.
#ifndef MODELS_DECODING_H
#define MODELS_DECODING_H

#include "models/blocks.h"

#define DECODING_INPUT "tokens"       // int32 [1, tokens]
#define DECODING_TOKEN "token"        // int32 [1]
#define DECODING_LOGITS "logits"      // float32 [1, 1 or tokens, vocabulary]
#define DECODING_CURSOR "cursor"      // int32: position, count, token
#define DECODING_HISTORY "history"    // int32 [context]
#define DECODING_SAMPLING "sampling"  // float64: temperature, top-k, top-p, repetition penalty
#define DECODING_SEED "seed"          // uint64 [1]

typedef struct decoding {
  net_value ids;              // [1, tokens]
  net_value position, count;  // one int32 each
  net_value cosines, sines;   // for the architecture to set, if it rotates
} decoding;

// Adds the input and the state, and sets the net's sizes.
decoding decoding_begin(net *n, int64_t vocabulary, int64_t longest_context);
// Each token's position, as [1, tokens]. That of padding stays within the context.
net_value decoding_positions(net *n, const decoding *d);

typedef struct decoding_attention {
  int64_t heads, key_heads, head_size;
  int64_t window;  // 0 for none
  float scale;
  net_value query_norm, key_norm;  // the weights of RMSNorms over each head, or NULL
  float epsilon;                   // of those
} decoding_attention;

// Causal attention over a cache of its own. Takes and gives [1, tokens, heads * head_size].
net_value decoding_attend(net *n, const decoding *d, const decoding_attention *a, net_value query,
                          net_value key, net_value value);
// Of [1, tokens, width], the tokens whose logits are wanted.
net_value decoding_wanted(net *n, const decoding *d, net_value x);
// The logits, by "lm_head" or, where the config ties them, by the stored table of embeddings.
net_value decoding_head(net *n, net_value x, net_value embeddings, int64_t width,
                        bool usually_tied);
// Chooses the next token, and adds the outputs.
void decoding_finish(net *n, const decoding *d, net_value logits);

#endif  // MODELS_DECODING_H
