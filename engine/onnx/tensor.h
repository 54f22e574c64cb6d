// Reading a TensorProto.
#ifndef ENGINE_ONNX_TENSOR_H
#define ENGINE_ONNX_TENSOR_H

#include "engine/onnx/files.h"

enum {
  ONNX_TENSOR_DIMS = 1,
  ONNX_TENSOR_TYPE = 2,
  ONNX_TENSOR_SEGMENT = 3,
  ONNX_TENSOR_FLOATS = 4,
  ONNX_TENSOR_INT32S = 5,
  ONNX_TENSOR_INT64S = 7,
  ONNX_TENSOR_NAME = 8,
  ONNX_TENSOR_RAW = 9,
  ONNX_TENSOR_DOUBLES = 10,
  ONNX_TENSOR_UINT64S = 11,
  ONNX_TENSOR_EXTERNAL = 13,
  ONNX_TENSOR_LOCATION = 14,
};

// A field that holds a type's number, which may be one that pipit lacks.
pipit_type onnx_type(const proto_message *message, int number);
// Gives a dense tensor. Its data stays in the file, at any alignment, unless it needs decoding.
PIPIT_MUST_USE pipit_status onnx_tensor_read(onnx_files *files, const proto_message *message,
                                             pipit_tensor *tensor);
// Its two steps, for a tensor whose data is to be read as another type and shape.
PIPIT_MUST_USE pipit_status onnx_tensor_shape(const proto_message *message, pipit_type type,
                                              pipit_tensor *tensor);
PIPIT_MUST_USE pipit_status onnx_tensor_data(onnx_files *files, const proto_message *message,
                                             pipit_tensor *tensor);

#endif  // ENGINE_ONNX_TENSOR_H
