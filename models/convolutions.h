// The layers that convolutional networks share.
#ifndef MODELS_CONVOLUTIONS_H
#define MODELS_CONVOLUTIONS_H

#include "models/net.h"

// A square convolution without a bias, and its batch normalisation. `convolution` and `norm` name
// their modules within the net's scope.
net_value block_normed_convolution(net *n, const char *convolution, const char *norm, net_value x,
                                   int64_t from, int64_t to, int64_t kernel, int64_t stride);
// What follows ResNet's first convolution.
net_value block_stem_pool(net *n, net_value x);

#endif  // MODELS_CONVOLUTIONS_H
