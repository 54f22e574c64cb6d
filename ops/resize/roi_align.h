// RoiAlign. Each box is cut into bins, and each bin pools a grid of bilinear samples.
#ifndef OPS_RESIZE_ROI_ALIGN_H
#define OPS_RESIZE_ROI_ALIGN_H

#include "ops/core/each.h"
#include "ops/core/lines.h"

OP_BEGIN_C

enum { ROI_X, ROI_BOXES, ROI_IMAGES };  // inputs
enum { ROI_TAPS = 4 };

typedef struct roi_params {
  int samples;  // along each side of a bin, or 0 for about one a pixel
  int takes_max, half_pixel;
  float scale;
} roi_params;

// The boxes and their images' numbers are dense, and y has its channels last.
typedef struct roi_job {
  roi_params params;
  pipit_tensor x, y;
  op_elements boxes;
  const int64_t *images;
  op_fault *fault;
  const void *step;
} roi_job;

// The samples of a bin that may fall on the image, by height and width.
typedef struct roi_bin {
  int64_t image;  // its offset in x
  double first[2], spacing[2];
  int64_t counts[2];
  double all_samples;
} roi_bin;

pipit_status roi_infer(op_attrs attrs, op_call *call);
void roi_arrange(op_call *call, const op_target *target);
roi_job roi_job_make(const op_call *call, const op_context *context);

extern const op_kernel roi_cuda_each, *const roi_kernels[];

OP_END_C

// Boxes are measured in float32 unless they are float64, since that decides the number of samples.
OP_INLINE double roi_rounded(const roi_job *job, double value) {
  return job->boxes.type == PIPIT_FLOAT64 ? value : (float)value;
}

OP_INLINE double roi_edge(const roi_job *job, int64_t at) {
  double scaled = roi_rounded(job, op_elements_get(job->boxes, at) * job->params.scale);
  return roi_rounded(job, scaled - 0.5 * job->params.half_pixel);
}

OP_INLINE roi_bin roi_bin_at(const roi_job *job, int64_t index) {
  const int64_t *bins = job->y.shape + 2;
  int64_t box = index / (bins[0] * bins[1]), image = job->images[box];
  int64_t place[] = {index / bins[1] % bins[0], index % bins[1]};
  roi_bin bin = {0, {0}, {0}, {0}, 1};
  if (image < 0 || image >= job->x.shape[0]) {
    op_fault_report(job->fault, job->step, image, job->x.shape[0]);
    return bin;
  }
  bin.image = image * job->x.strides[0];
  for (int axis = 0; axis < 2; axis++) {
    double start = roi_edge(job, 4 * box + 1 - axis);
    double side = roi_rounded(job, roi_edge(job, 4 * box + 3 - axis) - start);
    side = roi_rounded(job, (job->params.half_pixel ? side : fmax(side, 1.0)) / (double)bins[axis]);
    double count = job->params.samples ? job->params.samples : fmax(ceil(side), 0.0);
    bin.all_samples *= count;
    bin.spacing[axis] = side / count;
    bin.first[axis] = start + (double)place[axis] * side + bin.spacing[axis] / 2;
    if (!job->params.samples) {
      // A huge box takes no longer than the image. Its samples are over half a pixel apart.
      double skipped = fmax(floor((-1 - bin.first[axis]) / bin.spacing[axis]), 0.0);
      bin.first[axis] += skipped * bin.spacing[axis];
      count = fmin(fmax(count - skipped, 0.0), 2 * (double)job->x.shape[2 + axis] + 4);
    }
    bin.counts[axis] = (int64_t)count;
  }
  return bin;
}

// The pixels around a sample. False for one that lies outside the image, and so is zero.
OP_INLINE bool roi_taps(const roi_job *job, const roi_bin *bin, int64_t row, int64_t column,
                        int64_t *offsets, double *weights) {
  for (int tap = 0; tap < ROI_TAPS; tap++) offsets[tap] = bin->image, weights[tap] = 1;
  for (int axis = 0; axis < 2; axis++) {
    int64_t last = job->x.shape[2 + axis] - 1;
    double place = bin->first[axis] + (double)(axis ? column : row) * bin->spacing[axis];
    if (!(place >= -1 && place <= (double)last + 1)) return false;
    place = OP_MIN(OP_MAX(place, 0), (double)last);
    int64_t low = (int64_t)place;
    for (int tap = 0; tap < ROI_TAPS; tap++) {
      int high = tap >> axis & 1;
      offsets[tap] += OP_MIN(low + high, last) * job->x.strides[2 + axis];
      weights[tap] *= high ? place - (double)low : 1 - (place - (double)low);
    }
  }
  return true;
}

// ONNX's maximum is that of the weighted pixels, not of the samples.
OP_INLINE void roi_element(const roi_job *job, int64_t index) {
  int64_t channels = job->x.shape[1], channel = index % channels * job->x.strides[1];
  roi_bin bin = roi_bin_at(job, index / channels);
  bool takes_all = (double)bin.counts[0] * (double)bin.counts[1] == bin.all_samples;
  double total = 0, highest = takes_all && bin.all_samples > 0 ? -INFINITY : 0;
  for (int64_t row = 0; row < bin.counts[0]; row++) {
    for (int64_t column = 0; column < bin.counts[1]; column++) {
      int64_t offsets[ROI_TAPS];
      double weights[ROI_TAPS];
      bool inside = roi_taps(job, &bin, row, column, offsets, weights);
      for (int tap = 0; tap < ROI_TAPS; tap++) {
        double term =
            inside ? weights[tap] * op_load_double(job->x.data, job->x.type, channel + offsets[tap])
                   : 0;
        total += term;
        if (term > highest || isnan(term)) highest = term;
      }
    }
  }
  op_store_double(job->y.data, job->y.type, index,
                  job->params.takes_max ? highest : total / fmax(bin.all_samples, 1.0));
}

#endif  // OPS_RESIZE_ROI_ALIGN_H
