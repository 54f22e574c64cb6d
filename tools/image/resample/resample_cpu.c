// A row at a time: each row of the frame that is needed is resized across into planes of levels,
// and rows of those are added up. A vector's lanes are neighbouring columns of the tensor.
#include "ops/cpu/bytes.h"
#include "tools/image/resample/resample.h"

typedef struct pass {
  const resampling *job;
  int32_t *sums, *kept;  // rows of [channels, pitch]
  int kept_rows, kept_from[MOST_KEPT_ROWS];
  uint8_t *pixels;  // room for a row of the frame, at 4 bytes a pixel
} pass;

SIMD_INLINE ints load(const int32_t *from) { return (ints)simd_load((const float *)from); }
SIMD_INLINE void store(void *to, ints x) { simd_store(to, (floats)x); }

SIMD_INLINE ints clamp(ints x, int highest) {
#if defined(SIMD_AVX512)
  return (ints)_mm512_min_epi32(_mm512_max_epi32((__m512i)x, _mm512_setzero_si512()),
                                _mm512_set1_epi32(highest));
#elif defined(SIMD_AVX2)
  return (ints)_mm256_min_epi32(_mm256_max_epi32((__m256i)x, _mm256_setzero_si256()),
                                _mm256_set1_epi32(highest));
#else
  ints over = x > highest;
  return (x & (x > 0) & ~over) | (highest & over);
#endif
}

// The four bytes at each offset.
SIMD_INLINE ints gather(const void *base, ints offsets) {
#if defined(SIMD_AVX512)
  return (ints)_mm512_i32gather_epi32((__m512i)offsets, base, 1);
#elif defined(SIMD_AVX2)
  return (ints)_mm256_i32gather_epi32(base, (__m256i)offsets, 1);
#else
  int32_t lanes[SIMD_LANES];
  for (int i = 0; i < SIMD_LANES; i++) memcpy(&lanes[i], (const char *)base + offsets[i], 4);
  return (ints){lanes[0], lanes[1], lanes[2], lanes[3]};
#endif
}

// Up to a vector of pairs of pixels, which take 2 or 4 bytes each.
SIMD_INLINE ints load_pairs(const uint8_t *from, int pair_bytes, int count) {
  typedef uint16_t halves __attribute__((vector_size(2 * SIMD_LANES)));
  uint8_t tail[sizeof(ints)];
  if (count < SIMD_LANES) from = memcpy(memset(tail, 0, sizeof tail), from, count * pair_bytes);
  if (pair_bytes == 4) {
    ints wide;
    memcpy(&wide, from, sizeof wide);
    return wide;
  }
  halves narrow;
  memcpy(&narrow, from, sizeof narrow);
  return __builtin_convertvector(narrow, ints);
}

static void convert_yuv_row(const image_frame *frame, int y, uint8_t *rgbx) {
  const yuv_matrix m = frame->matrix;
  const uint8_t *luma = frame->data + (y + frame->top) * frame->stride;
  const uint8_t *chroma = frame->chroma + ((y + frame->top) >> 1) * frame->chroma_stride;
  bool interleaved = frame->pixel_bytes == 2;
  for (int x = 0, end = frame->left + frame->width; x < end; x += 2 * SIMD_LANES) {
    int pairs = (end - x + 1) / 2, second = interleaved ? 16 : 8;
    ints ys = interleaved ? load_pairs(luma + 2 * x, 4, pairs) : load_pairs(luma + x, 2, pairs);
    ints uv = interleaved ? ys >> 8 : load_pairs(chroma + x, 2, pairs);
    ints u = (uv & 255) - 128, v = (uv >> second & 255) - 128, both[2];
    ints red = v * m.red_v, green = u * m.green_u + v * m.green_v, blue = u * m.blue_u;
    SIMD_UNROLL
    for (int i = 0; i < 2; i++) {
      ints light = YUV_LUMA(m, ys >> i * second & 255);
      both[i] = clamp((light + red) >> YUV_BITS, 255) |
                clamp((light + green) >> YUV_BITS, 255) << 8 |
                clamp((light + blue) >> YUV_BITS, 255) << 16;
    }
    store(rgbx + 4 * x, (ints)simd_zip_low((floats)both[0], (floats)both[1]));
    store(rgbx + 4 * (x + SIMD_LANES), (ints)simd_zip_high((floats)both[0], (floats)both[1]));
  }
}

// A row of the frame from which four bytes may be read at each pixel.
static const uint8_t *readable_row(const pass *p, int y) {
  const image_frame *frame = &p->job->source;
  if (frame->chroma) {
    convert_yuv_row(frame, y, p->pixels);
    return p->pixels + 4 * frame->left;
  }
  const uint8_t *row = frame->data + y * frame->stride;
  if ((frame->height - 1 - y) * frame->stride >= 4) return row;
  size_t bytes = (size_t)frame->width * frame->pixel_bytes;
  memset(p->pixels + bytes, 0, 4);
  return memcpy(p->pixels, row, bytes);
}

SIMD_INLINE void resize_across(const resampling *job, const uint8_t *row, int channels,
                               int32_t *levels) {
  const image_taps taps = job->across;
  const image_frame frame = job->source;
  int pixel_bytes = frame.chroma ? 4 : frame.pixel_bytes, last = (frame.width - 1) * pixel_bytes;
  for (int x = 0; x < taps.pitch; x += SIMD_LANES) {
    ints offsets = load(taps.first + x) * pixel_bytes, sums[3] = {0};
    for (int k = 0; k < taps.most; k++, offsets += pixel_bytes) {
      ints pixels = gather(row, clamp(offsets, last)), colours[3];
      ints weights = load(taps.weights + (size_t)k * taps.pitch + x);
      SIMD_UNROLL
      for (int c = 0; c < 3; c++) colours[c] = pixels >> 8 * frame.places[c] & 255;
      if (channels == 1) colours[0] = GREY_OF(colours[0], colours[1], colours[2]);
      SIMD_UNROLL
      for (int c = 0; c < channels; c++) sums[c] += colours[c] * weights;
    }
    SIMD_UNROLL
    for (int c = 0; c < channels; c++) {
      store(levels + (size_t)c * taps.pitch + x,
            job->plain ? PLAIN_ACROSS(sums[c]) : clamp(PILLOW_ROUND(sums[c]), 255));
    }
  }
}

static const int32_t *resized_row(pass *p, int y) {
  const resampling *job = p->job;
  y = OP_MIN(OP_MAX(y, 0), job->source.height - 1);
  int place = y % p->kept_rows;
  int32_t *levels = p->kept + (size_t)place * job->channels * job->across.pitch;
  if (p->kept_from[place] == y) return levels;
  p->kept_from[place] = y;
  if (job->channels == 1) {
    resize_across(job, readable_row(p, y), 1, levels);
  } else {
    resize_across(job, readable_row(p, y), 3, levels);
  }
  return levels;
}

static void resize_down(pass *p, int y) {
  const image_taps *taps = &p->job->down;
  size_t count = (size_t)p->job->channels * p->job->across.pitch;
  int32_t *sums = memset(p->sums, 0, count * sizeof *sums);
  bool plain = p->job->plain;
  for (int k = 0; k < taps->count[y]; k++) {
    const int32_t *levels = resized_row(p, taps->first[y] + k);
    int32_t weight = taps->weights[(size_t)k * taps->pitch + y];
    for (size_t i = 0; i < count; i += SIMD_LANES) {
      ints row = load(levels + i);
      store(sums + i, load(sums + i) + (plain ? PLAIN_TERM(row, weight) : row * weight));
    }
  }
}

SIMD_INLINE void store_each(char *to, int64_t stride, const char *values, ints levels, int count,
                            int bytes) {
  int32_t lanes[SIMD_LANES];
  memcpy(lanes, &levels, sizeof lanes);
  for (int i = 0; i < count; i++) memcpy(to + i * stride * bytes, values + lanes[i] * bytes, bytes);
}

SIMD_INLINE void store_channel(const pass *p, int y, int channel, int bytes) {
  const resampling job = *p->job;
  int width = job.across.length, colour = job.bgr ? job.channels - 1 - channel : channel;
  const int32_t *sums = p->sums + (size_t)colour * job.across.pitch;
  const char *values = (const char *)job.values + channel * VALUES_A_CHANNEL * bytes;
  char *row = (char *)job.target +
              (channel * job.channel_stride + (int64_t)y * width * job.pixel_stride) * bytes;
  bool all_padding = job.down.count[y] == TAPS_PADDING;
  for (int x = 0; x < width; x += SIMD_LANES) {
    ints levels = PADDING_LEVEL + (ints){0};
    if (!all_padding) {
      ints sum = load(sums + x), padding = load(job.across.count + x) == TAPS_PADDING;
      sum = clamp(job.plain ? PLAIN_DOWN(sum) : PILLOW_ROUND(sum), 255);
      levels = (levels & padding) | (sum & ~padding);
    }
    if (bytes == 4 && job.pixel_stride == 1) {
      ints found = all_padding ? ((const int32_t *)values)[PADDING_LEVEL] + (ints){0}
                               : gather(values, levels * 4);
      simd_store_some((float *)row + x, (floats)found, width - x);
    } else {
      store_each(row + x * job.pixel_stride * bytes, job.pixel_stride, values, levels,
                 OP_MIN(width - x, SIMD_LANES), bytes);
    }
  }
}

void SIMD_NAME(resample)(const resampling *job, void *scratch) {
  size_t row = (size_t)job->channels * job->across.pitch;
  pass p = {job, scratch, (int32_t *)scratch + row, OP_MIN(job->down.most, MOST_KEPT_ROWS)};
  p.pixels = (uint8_t *)(p.kept + p.kept_rows * row);
  memset(p.kept_from, -1, sizeof p.kept_from);
  for (int y = 0; y < job->down.length; y++) {
    if (job->down.count[y] != TAPS_PADDING) resize_down(&p, y);
    for (int channel = 0; channel < job->channels; channel++) {
      switch (job->element_bytes) {
        case 1: store_channel(&p, y, channel, 1); break;
        case 2: store_channel(&p, y, channel, 2); break;
        case 4: store_channel(&p, y, channel, 4); break;
        default: store_channel(&p, y, channel, 8);
      }
    }
  }
}
