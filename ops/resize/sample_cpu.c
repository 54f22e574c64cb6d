// GridSample and RoiAlign on the CPU. With the channels last, they all share a sample's taps.
#include "ops/cpu/simd.h"
#include "ops/resize/resize.h"
#include "ops/resize/roi_align.h"

enum { MOST_TAPS = 4 * 4 * 4, SAMPLE_CYCLES = 100 };

// Sets the pixel `y` to a weighted sum of pixels, plus what it holds if `adds`.
SIMD_INLINE void blend(float *y, bool adds, const float *x, const int64_t *offsets,
                       const float *weights, int taps, int64_t channels) {
  for (int64_t i = 0; i < channels; i += SIMD_LANES) {
    floats total = adds ? simd_load_some(y + i, channels - i) : simd_all(0);
    for (int tap = 0; tap < taps; tap++) {
      total += weights[tap] * simd_load_some(x + offsets[tap] + i, channels - i);
    }
    simd_store_some(y + i, total, channels - i);
  }
}

static bool supports_grid(const op_call *call, const op_target *target) {
  return OP_TYPE_IN(call->inputs[0].type, OP_FAST_FLOATS);
}

static void arrange_grid(op_call *call, const op_target *target) {
  simd_widen_all(call);
  grid_arrange(call, target);
  if (!simd_runs_along(&call->inputs[0], 1)) op_layout_channels_last(&call->inputs[0], 1);
  op_layout_channels_last(&call->outputs[0], 1);
}

static void do_points(const void *context, int64_t first, int64_t end) {
  const grid_job *job = context;
  int64_t channels = job->x.shape[1], offsets[MOST_TAPS];
  float weights[MOST_TAPS];
  for (int64_t point = first; point < end; point++) {
    grid_sample sample;
    int taps = 0;
    for (int corner = 0, corners = grid_locate(job, point, &sample); corner < corners; corner++) {
      weights[taps] = (float)grid_corner(job, &sample, corner, &offsets[taps]);
      taps += weights[taps] != 0;
    }
    blend((float *)job->y.data + point * channels, false, job->x.data, offsets, weights, taps,
          channels);
  }
}

static pipit_status run_grid(const op_call *call, const op_context *context) {
  grid_job job = grid_job_make(call);
  op_parallel(context->threads, job.x.shape[0] * job.points, SAMPLE_CYCLES + job.x.shape[1],
              do_points, &job);
  return PIPIT_OK;
}

SIMD_KERNEL(grid, .supports = supports_grid, .arrange = arrange_grid, .run = run_grid);

static bool supports_roi(const op_call *call, const op_target *target) {
  return supports_grid(call, target) && !((const roi_params *)call->params)->takes_max;
}

static void arrange_roi(op_call *call, const op_target *target) {
  simd_widen_all(call);
  roi_arrange(call, target);
}

static void do_bins(const void *context, int64_t first, int64_t end) {
  const roi_job *job = context;
  int64_t channels = job->x.shape[1], offsets[ROI_TAPS];
  for (int64_t index = first; index < end; index++) {
    roi_bin bin = roi_bin_at(job, index);
    float *y = memset((float *)job->y.data + index * channels, 0, (size_t)channels * sizeof *y);
    for (int64_t row = 0; row < bin.counts[0]; row++) {
      for (int64_t column = 0; column < bin.counts[1]; column++) {
        double weights[ROI_TAPS];
        float shares[ROI_TAPS];
        if (!roi_taps(job, &bin, row, column, offsets, weights)) continue;
        for (int tap = 0; tap < ROI_TAPS; tap++)
          shares[tap] = (float)(weights[tap] / bin.all_samples);
        blend(y, true, job->x.data, offsets, shares, ROI_TAPS, channels);
      }
    }
  }
}

static pipit_status run_roi(const op_call *call, const op_context *context) {
  roi_job job = roi_job_make(call, context);
  int64_t boxes = job.y.shape[0], bins = op_tensor_extent(&job.y, 2, 4);
  // A wrong batch index is reported here, so that threads do not race to report it.
  for (int64_t box = 0; box < boxes; box++) (void)roi_bin_at(&job, box * bins);
  op_parallel(context->threads, boxes * bins, ROI_TAPS * (SAMPLE_CYCLES + job.x.shape[1]), do_bins,
              &job);
  return PIPIT_OK;
}

SIMD_KERNEL(roi_align, .supports = supports_roi, .arrange = arrange_roi, .run = run_roi);
