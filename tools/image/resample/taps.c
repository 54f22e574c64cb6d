// The arithmetic is in the order of Pillow's and OpenCV's own, since models are trained on their
// pixels.
#include "tools/image/resample/taps.h"

#include <math.h>
#include <string.h>

#define WIDEST_VECTOR 16

const char *const image_filter_names[] = {"bilinear", "bicubic", "nearest", "plain", NULL};

static int32_t *weight_at(const image_taps *taps, int i, int k) {
  return taps->weights + (size_t)k * taps->pitch + i;
}

static double filter_weight(image_filter filter, double distance) {
  const double x = fabs(distance), a = -0.5;
  if (filter == IMAGE_BILINEAR) return x < 1 ? 1 - x : 0;
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

// Shrinking widens the filter, which is what antialiases.
static double filter_reach(image_filter filter, double scale) {
  return (filter == IMAGE_BICUBIC ? 2 : 1) * fmax(scale, 1);
}

// Each of these fills position `i` for the pixel `at` of the resized picture.

static void fill_filtered(image_taps *taps, int i, const image_span *span, int at,
                          image_filter filter) {
  double scale = (double)span->own / span->resized, reach = filter_reach(filter, scale);
  double centre = (at + 0.5) * scale, step = 1 / fmax(scale, 1), total = 0;
  int first = taps->first[i] = OP_MAX((int)(centre - reach + 0.5), 0);
  int count = taps->count[i] = OP_MIN((int)(centre + reach + 0.5), span->own) - first;
  for (int k = 0; k < count; k++) total += filter_weight(filter, (first + k - centre + 0.5) * step);
  for (int k = 0; k < count; k++) {
    double weight = filter_weight(filter, (first + k - centre + 0.5) * step) / total;
    *weight_at(taps, i, k) = (int32_t)(weight * (1 << PILLOW_WEIGHT_BITS) + copysign(0.5, weight));
  }
}

static void fill_plain(image_taps *taps, int i, const image_span *span, int at) {
  double scale = 1 / ((double)span->resized / span->own);
  float centre = (float)((at + 0.5) * scale - 0.5), share = centre - floorf(centre);
  taps->first[i] = (int)floorf(centre);
  *weight_at(taps, i, 0) = (int32_t)lrintf((1 - share) * (1 << PLAIN_WEIGHT_BITS));
  *weight_at(taps, i, 1) = (int32_t)lrintf(share * (1 << PLAIN_WEIGHT_BITS));
  taps->count[i] = *weight_at(taps, i, 1) ? 2 : 1;
}

static void fill_nearest(image_taps *taps, int i, const image_span *span, double position) {
  taps->first[i] = OP_MIN((int)position, span->own - 1);
  taps->count[i] = 1;
  *weight_at(taps, i, 0) = 1 << PILLOW_WEIGHT_BITS;
}

static bool copies_pixels(const image_span *span, image_filter filter) {
  return filter == IMAGE_NEAREST || (filter != IMAGE_PLAIN && span->own == span->resized);
}

static void fill_picture(image_taps *taps, const image_span *span, image_filter filter) {
  int end = OP_MIN(span->crop_start + span->kept, span->resized);
  // The position is summed, not multiplied, so that ties fall as they do in Pillow.
  double scale = (double)span->own / span->resized, position = scale * 0.5;
  for (int at = 0; at < end; at++) {
    int i = span->before + at - span->crop_start;
    if (at >= span->crop_start) {
      if (copies_pixels(span, filter)) {
        fill_nearest(taps, i, span, position);
      } else if (filter == IMAGE_PLAIN) {
        fill_plain(taps, i, span, at);
      } else {
        fill_filtered(taps, i, span, at, filter);
      }
      taps->most = OP_MAX(taps->most, taps->count[i]);
    }
    position += scale;
  }
}

static void fill_padding(image_taps *taps, const image_span *span) {
  int period = 2 * span->kept;
  for (int i = 0; i < span->length; i++) {
    int at = i - span->before;
    if (at >= 0 && at < span->kept) continue;
    taps->count[i] = TAPS_PADDING;
    if (!span->mirrored) continue;
    int phase = (at % period + period) % period;
    int shown = span->before + (phase < span->kept ? phase : period - 1 - phase);
    taps->first[i] = taps->first[shown];
    taps->count[i] = taps->count[shown];
    for (int k = 0; k < taps->most; k++) *weight_at(taps, i, k) = *weight_at(taps, shown, k);
  }
}

size_t taps_bytes(const image_span *span, image_filter filter) {
  double reach = filter_reach(filter, (double)span->own / span->resized);
  size_t most = filter == IMAGE_PLAIN         ? 2
                : copies_pixels(span, filter) ? 1
                                              : 2 * (size_t)ceil(reach) + 1;
  return (most + 2) * OP_ROUND_UP(span->length, WIDEST_VECTOR) * sizeof(int32_t);
}

image_taps taps_make(const image_span *span, image_filter filter, void *memory) {
  int pitch = OP_ROUND_UP(span->length, WIDEST_VECTOR);
  int32_t *table = memset(memory, 0, taps_bytes(span, filter));
  image_taps taps = {span->length, pitch, 0, table, table + pitch, table + 2 * (size_t)pitch};
  fill_picture(&taps, span, filter);
  fill_padding(&taps, span);
  return taps;
}
