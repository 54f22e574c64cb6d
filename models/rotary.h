// Rotary position embeddings, with the scalings that a config may name.
#ifndef MODELS_ROTARY_H
#define MODELS_ROTARY_H

#include "models/decoding.h"

// How many positions the config allows. `usual` is the default of max_position_embeddings.
int64_t rotary_longest_context(net *n, int64_t usual);
// Sets the cosines and the sines, for the net's context.
void rotary_add_tables(net *n, decoding *d, int64_t head_size, int64_t usual_positions);

#endif  // MODELS_ROTARY_H
