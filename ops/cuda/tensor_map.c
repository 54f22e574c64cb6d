#include "ops/cuda/tensor_map.h"

#include "ops/core/op.h"
#include "ops/cuda/error.h"

#define BOX_ROW_BYTES 128

pipit_status op_tensor_map_encode(CUtensorMap *map, const op_map_request *request) {
  const op_window *window = request->window;
  int rank = window ? 4 + request->volume : 3, driver = 0;
  int64_t size = (int64_t)pipit_type_size(request->type), bytes = request->shape[0] * size;
  cuuint64_t shape[5] = {request->shape[0]}, strides[4];
  for (int axis = 1; axis < rank; axis++) {
    shape[axis] = request->strides[axis] ? request->shape[axis] : 1;
    strides[axis - 1] =
        shape[axis] > 1 ? request->strides[axis] * size : OP_ROUND_UP(bytes, OP_ALIGNMENT);
    bytes += (int64_t)((shape[axis] - 1) * strides[axis - 1]);
  }
  void *encoder = NULL;
  OP_TRY(op_cuda_status(cudaDriverGetVersion(&driver), "reading the driver's version"));
  OP_TRY(op_cuda_status(cudaGetDriverEntryPointByVersion(
                            window ? "cuTensorMapEncodeIm2col" : "cuTensorMapEncodeTiled", &encoder,
                            12000, cudaEnableDefault, NULL),
                        "looking for the tensor map encoder"));
  if (!encoder) return OP_FAIL(PIPIT_DEVICE_ERROR, "the CUDA driver has no tensor maps; update it");
  CUtensorMapDataType type = size == 2         ? CU_TENSOR_MAP_DATA_TYPE_FLOAT16
                             : request->rounds ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                                               : CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  cuuint32_t box[] = {BOX_ROW_BYTES / size, request->rows, 1}, element_strides[] = {1, 1, 1, 1, 1};
  CUresult error;
  if (window) {
    // The width comes first here too, whatever cuda.h says.
    int first[OP_WINDOW_AXES], last[OP_WINDOW_AXES];
    for (int i = 0; i < rank - 2; i++) {
      first[i] = -window->pad_begin[2 - i];
      last[i] = op_last_corner(window, 2 - i);
      element_strides[1 + i] = window->stride[2 - i];
    }
    error = ((__typeof__(cuTensorMapEncodeIm2col) *)encoder)(
        map, type, rank, request->data, shape, strides, first, last, box[0], box[1],
        element_strides, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  } else {
    error = ((__typeof__(cuTensorMapEncodeTiled) *)encoder)(
        map, type, rank, request->data, shape, strides, box, element_strides,
        CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  }
  if (error != CUDA_SUCCESS) {
    return OP_FAIL(PIPIT_DEVICE_ERROR, "CUDA refused a tensor map, with error %d", (int)error);
  }
  // Drivers up to 13.1 may set this bit wrongly for a small tensor; NVIDIA's CUTLASS clears it too.
  if (driver <= 13010 && bytes < 128 << 10) map->opaque[1] &= ~((uint64_t)1 << 21);
  return PIPIT_OK;
}
