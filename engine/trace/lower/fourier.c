// DFT and STFT, as products. A short transform is one product. A long one is Stockham's FFT, with a
// product for each stage, or Bluestein's if its length has a large prime factor.
//
// Complex values have their two parts on axis 0 here. For real ones, that axis has size 1.
#include <inttypes.h>
#include <math.h>

#include "engine/trace/lower.h"

// Up to this length, one product is quicker than stages.
#define DIRECT_LIMIT 512
// The largest radix of a stage, unless it is a prime. Between stages, memory is the cost.
#define RADIX 64
#define LENGTH_LIMIT (1 << 30)
// PyTorch gives a negative real bin the phase pi, but exports atan2 in a form that gives -pi unless
// the imaginary part is above 0. So real roots turn clockwise by this angle, far below any
// rounding.
#define LEAN 0x1p-60

// exp(sign * 2 pi i * power / n) for each of the integers `powers`.
static trace_value *roots(trace *t, pipit_type type, int64_t n, int sign, trace_value *powers) {
  double *circle = trace_spend(t, (double)n) ? trace_alloc(t, 2 * (size_t)n, sizeof *circle) : NULL;
  for (int64_t i = 0; circle && i < n; i++) {
    double angle = 2 * M_PI * (double)i / (double)n;
    // The zeros are exact, so that a real signal's first and middle bins are real, but for LEAN.
    circle[i] = 4 * i == n || 4 * i == 3 * n ? 0 : cos(angle);
    circle[n + i] = 2 * i % n == 0 ? -LEAN * circle[i] : sign * sin(angle);
  }
  trace_value *table = trace_leaf(t, &(pipit_tensor){circle, PIPIT_FLOAT64, .rank = 2, {2, n}}, -1);
  return TRACE_WITH(t, "Gather", OP_ATTRS(OP_INT("axis", 1)), trace_cast(t, table, type),
                    TRACE(t, "Mod", powers, trace_int(t, n)));
}

static trace_value *products_below(trace *t, int64_t rows, int64_t columns) {
  return TRACE(t, "Mul", trace_range(t, 0, rows, 1), trace_range(t, 0, columns, 0));
}

static trace_value *part_of(trace *t, trace_value *z, int part) {
  return trace_slice(t, z, 0, part, part + 1);
}

// Swapping the parts is a view, so the signs go to the factor `w`, which is a constant.
static trace_value *multiply(trace *t, trace_value *z, trace_value *w) {
  if (z->tensor.shape[0] == 1) return TRACE(t, "Mul", z, w);
  trace_value *back = trace_int(t, -1), *sine = part_of(t, w, 1);
  trace_value *swapped = TRACE(t, "Slice", z, back, trace_int(t, INT64_MIN), trace_int(t, 0), back);
  return TRACE(t, "pipit.MulAdd", swapped, trace_concat(t, 0, TRACE(t, "Neg", sine), sine),
               TRACE(t, "Mul", z, part_of(t, w, 0)));
}

// The real matrix [2, bins, parts, samples] of a transform of length n.
static trace_value *dft_matrix(trace *t, pipit_type type, int64_t n, int sign, int64_t bins,
                               int64_t parts, int64_t samples) {
  trace_value *w = roots(t, type, n, sign, products_below(t, bins, samples));
  w = trace_reshape(t, w, 4, LIST(2, bins, 1, samples));
  if (parts == 1) return w;
  return trace_concat(t, 2, w,
                      trace_concat(t, 0, TRACE(t, "Neg", part_of(t, w, 1)), part_of(t, w, 0)));
}

// The radix of the next stage, or 1 if n has only primes that are too large.
static int64_t radix_of(int64_t n) {
  int64_t radix = OP_MIN(n, RADIX);
  while (n % radix) radix--;
  for (int64_t prime = RADIX + 1; radix == 1 && prime <= OP_MIN(n, DIRECT_LIMIT); prime++) {
    if (n % prime == 0) radix = prime;
  }
  return radix;
}

// Transforms the columns of z, which is [parts, n, columns]. Each stage moves a digit of the bins'
// numbers to the columns, so that they come out in order.
static trace_value *stockham(trace *t, trace_value *z, int sign) {
  pipit_tensor given = z->tensor;
  for (int64_t n = given.shape[1], columns = given.shape[2]; n > 1 && t->status == PIPIT_OK;) {
    int64_t parts = z->tensor.shape[0], radix = radix_of(n), rest = n / radix;
    trace_value *matrix = dft_matrix(t, given.type, radix, sign, radix, parts, radix);
    z = TRACE(t, "MatMul", trace_reshape(t, matrix, 2, LIST(2 * radix, parts * radix)),
              trace_reshape(t, z, 2, LIST(parts * radix, rest * columns)));
    if (rest == 1) break;
    trace_value *twiddles = roots(t, given.type, n, sign, products_below(t, radix, rest));
    z = multiply(t, trace_reshape(t, z, 4, LIST(2, radix, rest, columns)),
                 trace_reshape(t, twiddles, 4, LIST(2, radix, rest, 1)));
    z = trace_transpose(t, z, LIST(0, 2, 1, 3));
    n = rest;
    columns *= radix;
  }
  return trace_reshape(t, z, 3, LIST(2, given.shape[1], given.shape[2]));
}

// Crops axis 1, or pads it with zeros.
static trace_value *with_length(trace *t, trace_value *z, int64_t length) {
  trace_value *pads = trace_ints(t, 2, LIST(0, length - z->tensor.shape[1]));
  return length <= z->tensor.shape[1] ? trace_slice(t, z, 1, 0, length)
                                      : TRACE(t, "Pad", z, pads, NULL, trace_int(t, 1));
}

// As jk = (j^2 + k^2 - (k - j)^2) / 2, the transform is a convolution with a chirp. That may be
// padded to a power of two.
static trace_value *bluestein(trace *t, trace_value *z, int sign) {
  pipit_type type = z->tensor.type;
  int64_t n = z->tensor.shape[1], padded = 1;
  while (padded < 2 * n) padded *= 2;
  trace_value *places = trace_range(t, 0, n, 1), *lags = trace_range(t, 0, padded, 1);
  lags = TRACE(t, "Min", lags, TRACE(t, "Sub", trace_int(t, padded), lags));
  trace_value *chirp = roots(t, type, 2 * n, sign, TRACE(t, "Mul", places, places));
  trace_value *filter = stockham(t, roots(t, type, 2 * n, -sign, TRACE(t, "Mul", lags, lags)), -1);
  filter = TRACE(t, "Div", filter, trace_scalar(t, type, (double)padded));
  z = multiply(t, stockham(t, with_length(t, multiply(t, z, chirp), padded), -1), filter);
  return multiply(t, with_length(t, stockham(t, z, 1), n), chirp);
}

// The first `bins` of a transform of length n: [rows, samples, parts] becomes [rows, bins, 2].
static trace_value *transform(trace *t, trace_value *x, int64_t n, int sign, int64_t bins) {
  int64_t rows = x->tensor.shape[0], samples = x->tensor.shape[1], parts = x->tensor.shape[2];
  if (n <= DIRECT_LIMIT) {
    trace_value *matrix = dft_matrix(t, x->tensor.type, n, sign, bins, parts, samples);
    matrix = trace_transpose(t, matrix, LIST(3, 2, 1, 0));
    x = TRACE(t, "MatMul", trace_reshape(t, x, 2, LIST(rows, samples * parts)),
              trace_reshape(t, matrix, 2, LIST(samples * parts, bins * 2)));
    return trace_reshape(t, x, 3, LIST(rows, bins, 2));
  }
  int64_t unfactored = n;
  while (radix_of(unfactored) > 1) unfactored /= radix_of(unfactored);
  trace_value *z = with_length(t, trace_transpose(t, x, LIST(2, 1, 0)), n);
  z = unfactored > 1 ? bluestein(t, z, sign) : stockham(t, z, sign);
  return trace_transpose(t, with_length(t, z, bins), LIST(2, 1, 0));
}

static pipit_status check_signal(const pipit_tensor *x, int64_t n, bool must_be_real) {
  int64_t parts = x->shape[x->rank - 1];
  OP_REQUIRE(parts == 1 || parts == 2, "the last axis of %s must have size 1 or 2",
             op_shape_text(x).text);
  OP_REQUIRE(parts == 1 || !must_be_real, "onesided needs a real signal, but %s is complex",
             op_shape_text(x).text);
  OP_REQUIRE(n >= 1 && n <= LENGTH_LIMIT, "the length %" PRId64 " is outside 1 to 2^30", n);
  return PIPIT_OK;
}

static trace_value *widened(trace *t, trace_value *x) {
  return x->tensor.type == PIPIT_FLOAT16 ? trace_cast(t, x, PIPIT_FLOAT32) : x;
}

static pipit_status lower_dft(trace *t, lower_call *call) {
  trace_value *const *in = call->inputs;
  int rank = in[0]->tensor.rank, axis;
  int64_t asked = -2, order[PIPIT_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
  if (in[2]) OP_TRY(trace_read_ints(t, in[2], "axis", 1, &asked));
  OP_TRY(op_axis(asked, rank, &axis));
  OP_REQUIRE(axis < rank - 1, "the last axis holds a number's parts, and cannot be transformed");
  bool inverse = op_attr_int(call->attrs, "inverse", 0),
       onesided = op_attr_int(call->attrs, "onesided", 0);
  bool to_real = inverse && onesided;
  int64_t samples = in[0]->tensor.shape[axis], n = to_real ? 2 * (samples - 1) : samples;
  if (in[1]) OP_TRY(trace_read_ints(t, in[1], "dft_length", 1, &n));
  OP_TRY(check_signal(&in[0]->tensor, n, onesided && !inverse));

  order[axis] = rank - 2;
  order[rank - 2] = axis;
  trace_value *x = trace_transpose(t, widened(t, in[0]), order);
  pipit_tensor y = x->tensor;
  OP_TRY(t->status);
  x = trace_reshape(t, x, 3, LIST(op_tensor_extent(&y, 0, rank - 2), samples, y.shape[rank - 1]));
  samples = OP_MIN(samples, to_real ? n / 2 + 1 : n);
  x = with_length(t, x, samples);
  trace_value *divisor = trace_scalar(t, y.type, (double)n);
  if (to_real) {  // each bin also stands for its mirror image, unless it is its own
    trace_value *unpaired =
        TRACE(t, "Equal", trace_int(t, 0),
              TRACE(t, "Mod", trace_range(t, 0, samples, 1), trace_int(t, n % 2 ? n : n / 2)));
    divisor = TRACE(t, "Where", unpaired, divisor, trace_scalar(t, y.type, (double)n / 2));
  }
  y.shape[rank - 2] = onesided && !inverse ? n / 2 + 1 : n;
  y.shape[rank - 1] = to_real ? 1 : 2;
  x = transform(t, inverse ? TRACE(t, "Div", x, divisor) : x, n, inverse ? 1 : -1,
                y.shape[rank - 2]);
  x = trace_reshape(t, to_real ? trace_slice(t, x, 2, 0, 1) : x, rank, y.shape);
  call->outputs[0] = trace_cast(t, trace_transpose(t, x, order), in[0]->tensor.type);
  return PIPIT_OK;
}

static int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : a; }

static pipit_status lower_stft(trace *t, lower_call *call) {
  enum { SIGNAL, STEP, WINDOW, LENGTH };
  trace_value *const *in = call->inputs;
  pipit_tensor x = in[SIGNAL]->tensor;
  if (x.rank == 2) x.shape[x.rank++] = 1;  // as PyTorch exports it
  OP_REQUIRE(x.rank == 3, "the signal is %s, not batch x samples x parts", op_shape_text(&x).text);
  int64_t step, n = in[WINDOW] ? pipit_tensor_count(&in[WINDOW]->tensor) : x.shape[1];
  OP_TRY(trace_read_ints(t, in[STEP], "frame_step", 1, &step));
  if (in[LENGTH]) OP_TRY(trace_read_ints(t, in[LENGTH], "frame_length", 1, &n));
  bool onesided = op_attr_int(call->attrs, "onesided", 1);
  OP_TRY(check_signal(&x, n, onesided));
  OP_REQUIRE(step > 0 && n <= x.shape[1],
             "frames of %" PRId64 " samples with a step of %" PRId64 " do not fit the signal %s", n,
             step, op_shape_text(&x).text);
  OP_REQUIRE(!in[WINDOW] || pipit_tensor_count(&in[WINDOW]->tensor) == n,
             "the window is %s, but frame_length is %" PRId64,
             op_shape_text(&in[WINDOW]->tensor).text, n);
  // Frames are gathered in the longest runs that they are all made of.
  int64_t frames = (x.shape[1] - n) / step + 1, run = common_divisor(n, step),
          runs = x.shape[1] / run;
  trace_value *y = with_length(t, widened(t, in[SIGNAL]), runs * run);
  trace_value *places = TRACE(t, "pipit.MulAdd", trace_range(t, 0, frames, 1),
                              trace_int(t, step / run), trace_range(t, 0, n / run, 0));
  y = TRACE_WITH(t, "Gather", OP_ATTRS(OP_INT("axis", 1)),
                 trace_reshape(t, y, 3, LIST(x.shape[0], runs, run * x.shape[2])), places);
  y = trace_reshape(t, y, 3, LIST(x.shape[0] * frames, n, x.shape[2]));
  if (in[WINDOW]) y = TRACE(t, "Mul", y, trace_reshape(t, widened(t, in[WINDOW]), 2, LIST(n, 1)));
  int64_t bins = onesided ? n / 2 + 1 : n;
  y = trace_reshape(t, transform(t, y, n, -1, bins), 4, LIST(x.shape[0], frames, bins, 2));
  call->outputs[0] = trace_cast(t, y, x.type);
  return PIPIT_OK;
}

static const lower_def defs[] = {
    {{"DFT", 1, 3, 1, OP_FLOATS}, lower_dft},
    {{"STFT", 2, 4, 1, OP_FLOATS}, lower_stft},
};

const lower_family lower_fourier_family = {defs, OP_COUNT(defs)};
