// cuBLAS and cuDNN, opened with dlopen when a kernel first needs them.
#ifndef OPS_CUDA_VENDOR_H
#define OPS_CUDA_VENDOR_H

#include "ops/core/op.h"

// What a vendor step reserves in the arena.
#define OP_VENDOR_WORKSPACE ((size_t)32 << 20)
#define OP_VENDOR_SUGGESTIONS 16

// A runner's handles. Zero means not opened yet.
typedef struct op_vendor {
  struct op_cublas *cublas;
  struct op_cudnn *cudnn;
} op_vendor;

// Versions are 10000 * major + 100 * minor + patch.
PIPIT_MUST_USE pipit_status op_cublas_version(int *version);
PIPIT_MUST_USE pipit_status op_cudnn_version(int *version);
void op_cublas_close(struct op_cublas *cublas);
void op_cudnn_close(struct op_cudnn *cudnn);

// Opens `file` for the life of the process, and looks up each of `count` functions.
PIPIT_MUST_USE pipit_status op_vendor_load(const char *file, const char *const *names, int count,
                                           void *functions);

// For X-macro lists of functions.
#define OP_VENDOR_POINTER(name) __typeof__(name) *name;  // NOLINT(bugprone-macro-parentheses)
#define OP_VENDOR_NAME(name) #name,

#endif  // OPS_CUDA_VENDOR_H
