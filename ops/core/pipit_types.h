// The public types that the API and the operators share.
#ifndef PIPIT_TYPES_H
#define PIPIT_TYPES_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PIPIT_API __attribute__((visibility("default")))
#define PIPIT_MUST_USE __attribute__((warn_unused_result))
#define PIPIT_MAX_RANK 8

typedef enum pipit_status {
  PIPIT_OK = 0,
  PIPIT_INVALID = 1,        // a wrong argument, input or model
  PIPIT_UNSUPPORTED = 2,    // valid ONNX that pipit does not run
  PIPIT_IO_ERROR = 3,       // a file could not be read
  PIPIT_OUT_OF_MEMORY = 4,  // on the host or the device
  PIPIT_DEVICE_ERROR = 5,   // no usable GPU, or CUDA or a vendor library failed
  PIPIT_CANCELLED = 6,      // by pipit_runner_cancel()
} pipit_status;

// Says why this thread's last failing call failed. Valid until the thread's next pipit call.
PIPIT_API const char *pipit_last_error(void);

// Element types, numbered as in ONNX.
typedef enum pipit_type {
  PIPIT_NO_TYPE = 0,
  PIPIT_FLOAT32 = 1,
  PIPIT_UINT8 = 2,
  PIPIT_INT8 = 3,
  PIPIT_UINT16 = 4,
  PIPIT_INT16 = 5,
  PIPIT_INT32 = 6,
  PIPIT_INT64 = 7,
  PIPIT_BOOL = 9,
  PIPIT_FLOAT16 = 10,
  PIPIT_FLOAT64 = 11,
  PIPIT_UINT32 = 12,
  PIPIT_UINT64 = 13,
  PIPIT_BFLOAT16 = 16,  // the upper half of a float32
} pipit_type;

// Bytes in one element; 0 for a number that is not one of the types above.
PIPIT_API size_t pipit_type_size(pipit_type type);
// NumPy's name for the type, such as "float32"; ONNX's name for a type that pipit lacks.
PIPIT_API const char *pipit_type_name(pipit_type type);

typedef enum pipit_memory {
  PIPIT_HOST = 0,
  PIPIT_PINNED = 1,  // page-locked host memory, which a GPU copies without staging
  PIPIT_DEVICE = 2,
} pipit_memory;

// A view of memory; it owns nothing. Strides count elements. A tensor handed to pipit with all
// strides zero is taken as dense and row-major.
typedef struct pipit_tensor {
  void *data;
  pipit_type type;
  pipit_memory memory;
  int device;  // the GPU's index, for PIPIT_DEVICE
  int rank;
  int64_t shape[PIPIT_MAX_RANK];
  int64_t strides[PIPIT_MAX_RANK];
} pipit_tensor;

// The number of elements; 0 for NULL.
PIPIT_API int64_t pipit_tensor_count(const pipit_tensor *tensor);

typedef enum pipit_attribute_kind {
  PIPIT_ATTRIBUTE_INTS = 0,
  PIPIT_ATTRIBUTE_FLOATS = 1,
  PIPIT_ATTRIBUTE_STRINGS = 2,
  PIPIT_ATTRIBUTE_TENSOR = 3,
} pipit_attribute_kind;

// An operator's attribute. A single number or string is a list of one.
typedef struct pipit_attribute {
  const char *name;
  pipit_attribute_kind kind;
  int count;
  const void *values;  // int64_t[], float[], const char *[] or one dense host pipit_tensor
} pipit_attribute;

#ifdef __cplusplus
}
#endif

#endif  // PIPIT_TYPES_H
