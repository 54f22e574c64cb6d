#include "engine/onnx/tensor.h"

#include <stdlib.h>
#include <string.h>

#include "engine/onnx/tensor_file.h"

enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };

pipit_type onnx_type(const proto_message *message, int number) {
  return (pipit_type)OP_MIN((uint64_t)proto_int(message, number), (uint64_t)INT32_MAX);
}

static pipit_status read_decimal(proto_bytes text, size_t *value) {
  *value = 0;
  for (size_t i = 0; i < text.size; i++) {
    OP_REQUIRE(text.data[i] >= '0' && text.data[i] <= '9' && i < 18,
               "'%.*s' is not an offset or a length in a file", PROTO_TEXT(text));
    *value = *value * 10 + (size_t)(text.data[i] - '0');
  }
  return PIPIT_OK;
}

static pipit_status read_external(onnx_files *files, const proto_message *message,
                                  pipit_tensor *tensor) {
  proto_bytes location = {""}, file;
  size_t bytes = op_tensor_bytes(tensor), offset = 0, length = 0;
  PROTO_EACH(field, message, ONNX_TENSOR_EXTERNAL) {
    proto_message entry;
    OP_TRY(proto_open(field, &entry));
    proto_bytes key = entry.last[ENTRY_KEY], value = entry.last[ENTRY_VALUE];
    if (proto_is(key, "location")) location = value;
    if (proto_is(key, "offset")) OP_TRY(read_decimal(value, &offset));
    if (proto_is(key, "length")) OP_TRY(read_decimal(value, &length));
  }
  OP_REQUIRE(length == 0 || length == bytes, "its shape %s needs %zu bytes, but its length is %zu",
             op_shape_text(tensor).text, bytes, length);
  OP_TRY(onnx_files_external(files, location, &file));
  OP_REQUIRE(offset <= file.size && bytes <= file.size - offset,
             "it needs %zu bytes at offset %zu of '%.*s', which has only %zu: that file is cut "
             "off, or belongs to another model",
             bytes, offset, PROTO_TEXT(location), file.size);
  tensor->data = (void *)(file.data + offset);
  return PIPIT_OK;
}

// Small integers, bool and the bits of 16-bit floats all come as int32.
static pipit_status read_typed(onnx_files *files, const proto_message *message,
                               pipit_tensor *tensor) {
  pipit_type type = tensor->type;
  int number = type == PIPIT_FLOAT32                          ? ONNX_TENSOR_FLOATS
               : type == PIPIT_FLOAT64                        ? ONNX_TENSOR_DOUBLES
               : type == PIPIT_INT64                          ? ONNX_TENSOR_INT64S
               : type == PIPIT_UINT32 || type == PIPIT_UINT64 ? ONNX_TENSOR_UINT64S
                                                              : ONNX_TENSOR_INT32S;
  size_t size = pipit_type_size(type), count;
  size_t width = type == PIPIT_FLOAT32 || type == PIPIT_FLOAT64 ? size : 0;
  OP_TRY(proto_count_numbers(message, number, width, &count));
  OP_REQUIRE(count == (size_t)pipit_tensor_count(tensor),
             "its shape %s needs %zu values, but it has %zu", op_shape_text(tensor).text,
             (size_t)pipit_tensor_count(tensor), count);
  if (width && message->count[number] == 1) {
    tensor->data = (void *)message->last[number].data;
    return PIPIT_OK;
  }
  tensor->data = region_alloc(&files->model->memory, count, size);
  if (!tensor->data) return OP_NO_MEMORY();
  proto_read_numbers(message, number, width, size, tensor->data);
  return PIPIT_OK;
}

pipit_status onnx_tensor_read(onnx_files *files, const proto_message *message,
                              pipit_tensor *tensor) {
  size_t rank;
  int64_t shape[PIPIT_MAX_RANK];
  OP_TRY(proto_count_numbers(message, ONNX_TENSOR_DIMS, 0, &rank));
  OP_SUPPORT(rank <= PIPIT_MAX_RANK, "it has %zu axes; the limit is %d", rank, PIPIT_MAX_RANK);
  OP_SUPPORT(!message->count[ONNX_TENSOR_SEGMENT], "tensors in segments are not supported");
  proto_read_numbers(message, ONNX_TENSOR_DIMS, 0, sizeof *shape, shape);
  *tensor = op_tensor(onnx_type(message, ONNX_TENSOR_TYPE), (int)rank, shape);
  OP_REQUIRE(op_present(tensor), "it has no element type");
  OP_TRY(op_tensor_check(tensor));
  if (proto_int(message, ONNX_TENSOR_LOCATION) == 1) return read_external(files, message, tensor);
  proto_bytes raw = message->last[ONNX_TENSOR_RAW];
  if (!raw.size) return read_typed(files, message, tensor);
  OP_REQUIRE(raw.size == op_tensor_bytes(tensor), "its shape %s needs %zu bytes, but it has %zu",
             op_shape_text(tensor).text, op_tensor_bytes(tensor), raw.size);
  tensor->data = (void *)raw.data;
  return PIPIT_OK;
}

static pipit_status read_file(onnx_files *files, pipit_tensor *tensor) {
  proto_bytes bytes;
  proto_message message;
  pipit_tensor view;
  OP_TRY(onnx_files_map(files, files->path, &bytes));
  pipit_status status = proto_open(bytes, &message);
  if (status == PIPIT_OK) status = onnx_tensor_read(files, &message, &view);
  if (status != PIPIT_OK) {
    OP_REQUIRE(bytes.size, "the file is empty");
    return status;
  }
  void *data = malloc(op_tensor_bytes(&view) + 1);
  if (!data) return OP_NO_MEMORY();
  *tensor = view;
  tensor->data = memcpy(data, view.data, op_tensor_bytes(&view));
  return PIPIT_OK;
}

pipit_status onnx_tensor_file_read(const char *path, pipit_tensor *tensor) {
  *tensor = (pipit_tensor){0};
  pipit_builder *owner;  // of the mappings and the decoded data, until they are copied
  OP_TRY(pipit_builder_create(0, &owner));
  onnx_files files = {owner->model, path};
  pipit_status status = read_file(&files, tensor);
  if (status != PIPIT_OK) op_message_prefix("%s", path);
  onnx_files_close(&files);
  pipit_builder_destroy(owner);
  return status;
}
