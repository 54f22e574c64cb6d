#include "ops/cuda/vendor.h"

#include <dlfcn.h>
#include <string.h>

pipit_status op_vendor_load(const char *file, const char *const *names, int count,
                            void *functions) {
  void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
  for (int i = 0; library && i < count; i++) {
    void *function = dlsym(library, names[i]);
    if (!function) library = NULL;
    memcpy((char *)functions + (size_t)i * sizeof function, &function, sizeof function);
  }
  if (library) return PIPIT_OK;
  return OP_FAIL(PIPIT_DEVICE_ERROR,
                 "%s; install it and add its folder to LD_LIBRARY_PATH, or use the custom kernels",
                 dlerror());
}

#if !PIPIT_WITH_CUDA
pipit_status op_cublas_version(int *version) {
  return OP_FAIL(PIPIT_DEVICE_ERROR, "pipit was built without the CUDA Toolkit");
}
void op_cublas_close(struct op_cublas *cublas) {}
#endif

#if !PIPIT_WITH_CUDNN
pipit_status op_cudnn_version(int *version) {
  return OP_FAIL(PIPIT_DEVICE_ERROR, "pipit was built without cuDNN's header");
}
void op_cudnn_close(struct op_cudnn *cudnn) {}
#endif
