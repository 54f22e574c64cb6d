// Turns a product into a hopper_job, with its tensor maps.
#include "ops/gemm/hopper.h"

#include <stdlib.h>

#include "ops/cuda/tensor_map.h"

#define MAX_STRIP_WIDTH 12

bool hopper_supports(const op_call *call, const op_target *target) {
  return target->sm90a && product_is_fast(call);
}

void hopper_arrange_bias(op_call *call) {
  pipit_tensor *bias = &call->inputs[OP_PRODUCT_BIAS];
  if (op_present(bias)) product_arrange_chunks(bias, PIPIT_FLOAT32, 0);
}

static bool is_volume(const op_window *window) {
  return window->input[0] > 1 || window->output[0] > 1 || window->kernel[0] > 1 ||
         window->pad_begin[0] > 0;
}

// TMA has 16 bits for a corner, or a tap, along all the axes.
bool hopper_can_slide(const op_window *window) {
  int limit = is_volume(window) ? 15 : INT8_MAX;
  for (int axis = !is_volume(window); axis < OP_WINDOW_AXES; axis++) {
    int reach = (window->kernel[axis] - 1) * window->dilation[axis];
    if (window->stride[axis] > 8 || window->pad_begin[axis] > limit || reach > 2 * limit ||
        abs(op_last_corner(window, axis)) > limit) {
      return false;
    }
  }
  return true;
}

static bool is_mappable(const op_matrix *matrix, int64_t rows, int64_t batch_stride) {
  return (rows == 1 || matrix->row_stride > 0) && batch_stride >= 0;
}

bool hopper_can_map(const gemm_problem *problem) {
  const op_walk *batch = &problem->batch;
  return batch->rank == 1 && is_mappable(&problem->a, problem->m, batch->strides[GEMM_A][0]) &&
         is_mappable(&problem->b, problem->n, batch->strides[GEMM_B][0]);
}

static bool is_storable(const gemm_problem *problem, const op_matrix *matrix, int operand) {
  int64_t batch_stride = problem->batch.strides[operand][0];
  return matrix->type == PIPIT_FLOAT16 && is_mappable(matrix, problem->m, batch_stride) &&
         (problem->batch.count == 1 || batch_stride > 0);
}

static op_map_request matrix_request(const gemm_problem *problem, const op_matrix *matrix,
                                     int operand, int rows) {
  bool factor = operand == GEMM_A || operand == GEMM_B;
  return (op_map_request){matrix->data,
                          matrix->type,
                          {factor ? problem->k : problem->n,
                           operand == GEMM_B ? problem->n : problem->m, problem->batch.count},
                          {1, matrix->row_stride, problem->batch.strides[operand][0]},
                          rows};
}

static pipit_status encode_all(hopper_job *job, const gemm_problem *problem,
                               const hopper_image *image) {
  const hopper_tiling *tiling = &job->tiling;
  const hopper_shape *shape = &hopper_shapes[tiling->shape];
  op_map_request a = matrix_request(problem, &problem->a, GEMM_A, tiling->rows);
  op_map_request b = matrix_request(problem, &problem->b, GEMM_B, shape->columns >> tiling->paired);
  a.rounds = b.rounds = job->work.math == OP_MATH_TF32;
  if (image) {
    a.volume = job->work.volume;
    const int order[] = {1, 4, 3, a.volume ? 2 : 0, 0};
    for (int i = 0; i < OP_COUNT(order); i++) {
      a.shape[i] = image->x->shape[order[i]];
      a.strides[i] = image->x->strides[order[i]];
    }
    a.window = image->window;
    // The filters' taps take the place of batches.
    b.shape[0] = a.shape[0];
    b.shape[2] = problem->k / a.shape[0];
    b.strides[2] = image->tap_stride;
  }
  OP_TRY(op_tensor_map_encode(&job->a, &a));
  OP_TRY(op_tensor_map_encode(&job->b, &b));
  if (!shape->large) return PIPIT_OK;
  int rows = HOPPER_STORE_STAGE_BYTES / HOPPER_ROW_BYTES;
  op_map_request output = matrix_request(problem, &job->result.output, GEMM_OUTPUT, rows);
  op_map_request residual = matrix_request(problem, &job->result.residual, GEMM_RESIDUAL, rows);
  OP_TRY(op_tensor_map_encode(&job->output, &output));
  return job->work.residual ? op_tensor_map_encode(&job->residual, &residual) : PIPIT_OK;
}

static hopper_windows describe_windows(const op_window *window) {
  hopper_windows windows = {.kernel_width = op_divisor_make(window->kernel[2])};
  for (int i = 0; i < 2; i++) {
    windows.output[i] = op_divisor_make(window->output[2 - i]);
    windows.stride[i] = window->stride[2 - i];
    windows.dilation[i] = window->dilation[2 - i];
    windows.pad[i] = window->pad_begin[2 - i];
  }
  return windows;
}

static hopper_planes describe_planes(const op_window *window) {
  return (hopper_planes){op_divisor_make(window->output[0]), op_divisor_make(window->kernel[1]),
                         window->stride[0], window->dilation[0], window->pad_begin[0]};
}

static hopper_job describe(const gemm_problem *problem, const hopper_image *image,
                           const gemm_norm *norm, op_math math, const op_target *target) {
  const op_result *result = &problem->result;
  const op_walk *batch = &problem->batch;
  int64_t tap_k = image ? image->x->shape[1] : problem->k;
  int64_t tap_k_tiles =
      OP_CEIL_DIV(tap_k * (int64_t)pipit_type_size(problem->a.type), HOPPER_ROW_BYTES);
  bool vectors = gemm_has_vectors(problem, 8), residual = result->residual.type != PIPIT_NO_TYPE;
  hopper_work work = {
      .m = (int)problem->m,
      .n = (int)problem->n,
      .k_tiles = (int)(problem->k / tap_k * tap_k_tiles),
      .batches = (int)batch->count,
      .math = math,
      .windows = image != NULL,
      .volume = image && is_volume(image->window),
      // TMA writes whole chunks, even past the end of a row.
      .storable = vectors && !norm && is_storable(problem, &result->output, GEMM_OUTPUT) &&
                  (!residual || is_storable(problem, &result->residual, GEMM_RESIDUAL)),
      .residual = residual,
      .activates =
          result->epilogue.activation > OP_ACTIVATION_CLIP || op_is_limited(&result->epilogue),
  };
  hopper_tiling tiling = hopper_tiling_choose(&work, target);
  return (hopper_job){
      .work = work,
      .tiling = tiling,
      .result = *result,
      .output_batch_stride = batch->strides[GEMM_OUTPUT][0],
      .residual_batch_stride = batch->strides[GEMM_RESIDUAL][0],
      .constant_b = problem->constant_b,
      .batched_a = batch->strides[GEMM_A][0] != 0,
      .batched_b = batch->strides[GEMM_B][0] != 0,
      .vectors = vectors,
      .aligned_rows = gemm_has_aligned_rows(problem, 8),
      .strips = gemm_strips_make(tiling.down, tiling.across, MAX_STRIP_WIDTH),
      .splits = op_divisor_make(tiling.splits),
      .split_rows = op_divisor_make(tiling.split_rows),
      .tap_k_tiles = op_divisor_make(tap_k_tiles),
      .windows = image ? describe_windows(image->window) : (hopper_windows){.stride = {0}},
      .planes = image ? describe_planes(image->window) : (hopper_planes){.stride = 0},
      .norm = norm ? *norm : (gemm_norm){0},
  };
}

pipit_status hopper_bind(op_call *call, const op_context *context, const gemm_problem *problem,
                         const hopper_image *image, const gemm_norm *norm) {
  hopper_job *job = call->state = aligned_alloc(_Alignof(hopper_job), sizeof *job);
  if (!job) return OP_NO_MEMORY();
  *job = describe(problem, image, norm, product_math(call), &context->target);
  job->backwards = call->backwards;
  return encode_all(job, problem, image);
}

pipit_status hopper_run(const op_call *call, const op_context *context) {
  const hopper_job *job = call->state;
  return hopper_shapes[job->tiling.shape].large ? hopper_launch_large(job, context)
                                                : hopper_launch_small(job, context);
}
