#include "ops/resize/roi_align.h"

#include <inttypes.h>

#define MAX_SAMPLES 4096

pipit_status roi_infer(op_attrs attrs, op_call *call) {
  static const char *const modes[] = {"avg", "max", NULL};
  static const char *const origins[] = {"half_pixel", "output_half_pixel", NULL};
  const pipit_tensor *x = &call->inputs[ROI_X], *boxes = &call->inputs[ROI_BOXES];
  const pipit_tensor *images = &call->inputs[ROI_IMAGES];
  int takes_max, unshifted;
  OP_TRY(op_attr_choice(attrs, "mode", modes, &takes_max));
  OP_TRY(op_attr_choice(attrs, "coordinate_transformation_mode", origins, &unshifted));
  int64_t samples = op_attr_int(attrs, "sampling_ratio", 0);
  OP_REQUIRE(samples <= MAX_SAMPLES, "sampling_ratio is %" PRId64 "; the limit is %d", samples,
             MAX_SAMPLES);
  *(roi_params *)call->params = (roi_params){(int)OP_MAX(samples, 0), takes_max, !unshifted,
                                             op_attr_float(attrs, "spatial_scale", 1)};
  OP_REQUIRE(x->rank == 4 && op_tensor_extent(x, 2, 4) > 0,
             "the input %s needs a batch, channels and pixels on two axes", op_shape_text(x).text);
  OP_REQUIRE(boxes->rank == 2 && boxes->shape[1] == 4 && images->type == PIPIT_INT64 &&
                 pipit_tensor_count(images) == boxes->shape[0],
             "the boxes %s must be rows of 4, each with an int64 among the batch indices %s",
             op_shape_text(boxes).text, op_shape_text(images).text);
  int64_t shape[] = {boxes->shape[0], x->shape[1], op_attr_int(attrs, "output_height", 1),
                     op_attr_int(attrs, "output_width", 1)};
  OP_REQUIRE(shape[2] > 0 && shape[3] > 0, "output_height and output_width must be positive");
  call->outputs[0] = op_tensor(x->type, 4, shape);
  return PIPIT_OK;
}

void roi_arrange(op_call *call, const op_target *target) {
  op_layout_dense(&call->inputs[ROI_BOXES]);
  op_layout_dense(&call->inputs[ROI_IMAGES]);
  if (call->inputs[ROI_X].strides[1] != 1) op_layout_channels_last(&call->inputs[ROI_X], 1);
  op_layout_channels_last(&call->outputs[0], 1);
}

roi_job roi_job_make(const op_call *call, const op_context *context) {
  const pipit_tensor *in = call->inputs;
  return (roi_job){*(const roi_params *)call->params,
                   in[ROI_X],
                   call->outputs[0],
                   op_elements_of(&in[ROI_BOXES]),
                   in[ROI_IMAGES].data,
                   context->fault,
                   context->step};
}

static pipit_status run(const op_call *call, const op_context *context) {
  roi_job job = roi_job_make(call, context);
  OP_HOST_EACH(roi_element, job, pipit_tensor_count(&job.y));
  return PIPIT_OK;
}

static const op_kernel reference = {"roi_align_reference", OP_REFERENCE, NULL, roi_arrange, run};
OP_DECLARE_CPU_KERNELS(roi_align);
const op_kernel *const roi_kernels[] = {
    OP_IF_CUDA(&roi_cuda_each) OP_CPU_KERNELS(roi_align) & reference, NULL};
