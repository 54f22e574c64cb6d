// The constants of signal processing: windows, and the mel filter bank.
#include <inttypes.h>

#include "engine/trace/lower.h"
#include "ops/core/element.h"

// Gives the table zeroed values, and returns them. NULL on a failure.
static double *new_table(trace *t, pipit_tensor *table) {
  if (!trace_check(t, op_tensor_check(table))) return NULL;
  int64_t count = pipit_tensor_count(table);
  return table->data =
             trace_spend(t, (double)count) ? trace_alloc(t, (size_t)count, sizeof(double)) : NULL;
}

static pipit_status finish(trace *t, lower_call *call, const pipit_tensor *table) {
  int64_t type = op_attr_int(call->attrs, "output_datatype", PIPIT_FLOAT32);
  call->outputs[0] = TRACE_WITH(t, "Cast", OP_ATTRS(OP_INT("to", type)), trace_leaf(t, table, -1));
  return PIPIT_OK;
}

enum { BLACKMAN, HAMMING, HANN };

static pipit_status lower_window(trace *t, lower_call *call) {
  const double terms[][3] =
      {
          [BLACKMAN] = {0.42, 0.5, 0.08},
          [HAMMING] = {op_attr_float(call->attrs, "alpha", 0.54f),
                       op_attr_float(call->attrs, "beta", 0.46f)},
          [HANN] = {0.5, 0.5},
      },
               *own = terms[call->variant];
  pipit_tensor table = {.type = PIPIT_FLOAT64, .rank = 1};
  OP_TRY(trace_read_ints(t, call->inputs[0], "size", 1, table.shape));
  double *values = new_table(t, &table);
  if (!values) return t->status;
  int64_t period = table.shape[0] - !op_attr_int(call->attrs, "periodic", 1);
  for (int64_t i = 0; i < table.shape[0]; i++) {
    double angle = period ? 2 * M_PI * (double)i / (double)period : M_PI;
    values[i] = own[0] - own[1] * cos(angle) + own[2] * cos(2 * angle);
  }
  return finish(t, call, &table);
}

// Triangles whose corners are evenly spaced in mels, and rounded down to whole bins.
static pipit_status lower_mel_weight_matrix(trace *t, lower_call *call) {
  enum { BANDS, LENGTH, RATE, LOWEST, HIGHEST, INPUTS };
  double in[INPUTS];
  for (int i = 0; i < INPUTS; i++) {
    const pipit_tensor *given = trace_read(t, call->inputs[i]);
    if (!given) return t->status;
    in[i] = pipit_tensor_count(given) == 1 ? op_get_double(given, 0) : NAN;
    OP_REQUIRE(in[i] >= 0 && in[i] <= INT32_MAX, "input %d must be one number from 0 to 2^31", i);
  }
  int64_t bins = (int64_t)in[LENGTH] / 2 + 1, bands = (int64_t)in[BANDS];
  pipit_tensor table = {.type = PIPIT_FLOAT64, .rank = 2, {bins, bands}};
  double *weights = new_table(t, &table);
  if (!weights) return t->status;
  double low = log1p(in[LOWEST] / 700), step = (log1p(in[HIGHEST] / 700) - low) / (in[BANDS] + 2);
  for (int64_t band = 0; band < bands; band++) {
    double corners[3];
    for (int i = 0; i < 3; i++) {
      corners[i] =
          floor((in[LENGTH] + 1) * 700 * expm1(low + step * (double)(band + i)) / in[RATE]);
    }
    OP_REQUIRE(step >= 0 && corners[1] < (double)bins && corners[2] <= (double)bins,
               "%g to %g Hz is not a range within half the sample rate of %g", in[LOWEST],
               in[HIGHEST], in[RATE]);
    weights[(int64_t)corners[1] * bands + band] = 1;
    for (int64_t bin = (int64_t)corners[0] + 1; bin < (int64_t)corners[2]; bin++) {
      double foot = corners[(double)bin > corners[1] ? 2 : 0];
      weights[bin * bands + band] = ((double)bin - foot) / (corners[1] - foot);
    }
  }
  return finish(t, call, &table);
}

#define SIZES (OP_TYPE_BIT(PIPIT_INT32) | OP_TYPE_BIT(PIPIT_INT64))

static const lower_def defs[] = {
    {{"BlackmanWindow", 1, 1, 1, SIZES}, lower_window, BLACKMAN},
    {{"HammingWindow", 1, 1, 1, SIZES}, lower_window, HAMMING},
    {{"HannWindow", 1, 1, 1, SIZES}, lower_window, HANN},
    {{"MelWeightMatrix", 5, 5, 1, SIZES}, lower_mel_weight_matrix},
};

const lower_family lower_signal_family = {defs, OP_COUNT(defs)};
