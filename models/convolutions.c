#include "models/convolutions.h"

static net_value norm_weight(net *n, const char *norm, const char *name, int64_t channels) {
  return net_weight(n, net_text(n, "%s.%s", norm, name), NET_LIST(channels));
}

// The normalisation is folded in, as exporters fold it. At fp16 the engine would keep a
// BatchNormalization apart if one channel's scale is near zero, as trained ones are.
net_value block_normed_convolution(net *n, const char *convolution, const char *norm, net_value x,
                                   int64_t from, int64_t to, int64_t kernel, int64_t stride) {
  net_value variance = norm_weight(n, norm, "running_var", to);
  net_value deviation = NET(n, "Sqrt", NET(n, "Add", variance, net_float(n, 1e-5f)));
  net_value scale = NET(n, "Div", norm_weight(n, norm, "weight", to), deviation);
  net_value shift = NET(n, "Mul", norm_weight(n, norm, "running_mean", to), scale);
  net_value bias = NET(n, "Sub", norm_weight(n, norm, "bias", to), shift);
  net_value weight =
      net_weight(n, net_text(n, "%s.weight", convolution), NET_LIST(to, from, kernel, kernel));
  weight = NET(n, "Mul", weight, NET(n, "Unsqueeze", scale, NET_INTS(n, 1, 2, 3)));
  int64_t pad = kernel / 2;
  return NET_WITH(n, "Conv",
                  ATTRIBUTES(INTS("strides", stride, stride), INTS("pads", pad, pad, pad, pad)), x,
                  weight, bias);
}

net_value block_stem_pool(net *n, net_value x) {
  return NET_WITH(
      n, "MaxPool",
      ATTRIBUTES(INTS("kernel_shape", 3, 3), INTS("strides", 2, 2), INTS("pads", 1, 1, 1, 1)), x);
}
