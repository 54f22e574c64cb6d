#include "models/log_mel.h"

#include <math.h>
#include <stdlib.h>

#define BINS (MEL_FRAME_LENGTH / 2 + 1)
#define RANGE 8  // powers of ten

// Slaney's scale is linear up to 1 kHz, which is 15 mels, and then takes 27 for a factor of 6.4.
static double hertz_of(double mel) {
  return mel < 15 ? mel * 1000 / 15 : 1000 * pow(6.4, (mel - 15) / 27);
}

// Triangles of equal area, evenly spaced in mels up to half the sample rate.
static float filter_weight(int64_t bands, int64_t band, int bin) {
  double top = 15 + 27 * log(MEL_SAMPLE_RATE / 2.0 / 1000) / log(6.4);
  double step = top / (double)(bands + 1), hertz = (double)bin * MEL_SAMPLE_RATE / MEL_FRAME_LENGTH;
  double low = hertz_of(step * (double)band), middle = hertz_of(step * (double)(band + 1));
  double high = hertz_of(step * (double)(band + 2));
  double height = fmin((hertz - low) / (middle - low), (high - hertz) / (high - middle));
  return (float)(fmax(height, 0) * 2 / (high - low));
}

static net_value hann_window(net *n) {
  float window[MEL_FRAME_LENGTH];
  for (int i = 0; i < MEL_FRAME_LENGTH; i++) {
    window[i] = (float)(0.5 - 0.5 * cos(2 * M_PI * i / MEL_FRAME_LENGTH));
  }
  return net_constant(n, (pipit_tensor){window, PIPIT_FLOAT32, .rank = 1, {MEL_FRAME_LENGTH}});
}

// Each bin has two equal rows, so the product also adds the squares of its two parts.
static net_value mel_filters(net *n, int64_t bands) {
  float *filters = malloc(bands * 2 * BINS * sizeof *filters);
  if (!filters) NET_FAIL(n, PIPIT_OUT_OF_MEMORY, "out of host memory");
  for (int bin = 0; filters && bin < BINS; bin++) {
    float *real = filters + bands * 2 * bin, *imaginary = real + bands;
    for (int64_t band = 0; band < bands; band++) {
      real[band] = imaginary[band] = filter_weight(bands, band, bin);
    }
  }
  net_value table =
      net_constant(n, (pipit_tensor){filters, PIPIT_FLOAT32, .rank = 2, {2 * BINS, bands}});
  free(filters);
  return table;
}

net_value mel_levels(net *n, net_value samples, int64_t bands) {
  if (bands > BINS) {
    NET_FAIL(n, PIPIT_INVALID, "num_mel_bins is more than the spectrum's %d bins", BINS);
    return samples;
  }
  n->module = "log_mel";
  net_value x = NET(n, "STFT", samples, net_int(n, MEL_HOP), hann_window(n));
  x = NET(n, "Reshape", x, NET_INTS(n, 0, 0, 2 * BINS));
  x = NET(n, "MatMul", NET(n, "Mul", x, x), mel_filters(n, bands));
  x = NET(n, "Log", NET(n, "Max", x, net_float(n, powf(10, MEL_LEAST_LEVEL))));
  return NET(n, "Mul", x, net_float(n, (float)M_LOG10E));
}

net_value mel_peak(net *n, net_value levels) {
  return NET(n, "ReduceMax", levels, NET_INTS(n, 1, 2));
}

net_value mel_scale(net *n, net_value levels, net_value peak) {
  net_value x = NET(n, "Max", levels, NET(n, "Sub", peak, net_float(n, RANGE)));
  return NET(n, "Add", NET(n, "Mul", x, net_float(n, 0.25f)), net_float(n, 1));
}
