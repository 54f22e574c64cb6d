// A camera loop: NV12 frames on the GPU go in, and boxes come out. The frames arrive on standard
// input, and are uploaded to where a hardware decoder would leave them:
//   ffmpeg -i /dev/video0 -s 1920x1080 -pix_fmt nv12 -f rawvideo - | frames yolo11n.onnx 1920 1080
#include <cuda_runtime_api.h>
#include <pipit_image.h>

#include "check.h"

static void cuda(cudaError_t error) { require(error == cudaSuccess, cudaGetErrorString(error)); }

static void print_boxes(long number, const pipit_detection *found, size_t count) {
  printf("frame %ld: %zu\n", number, count);
  for (const pipit_detection *box = found; box < found + count; box++) {
    printf("  %.2f %d %s at %.0f,%.0f to %.0f,%.0f\n", box->score, box->index,
           box->label ? box->label : "-", box->left, box->top, box->right, box->bottom);
  }
  fflush(stdout);
}

int main(int argc, char **argv) {
  require(argc == 4, "usage: frames MODEL WIDTH HEIGHT <frames.nv12");
  int width = (int)strtol(argv[2], NULL, 10), height = (int)strtol(argv[3], NULL, 10);
  require(width > 0 && height > 0, "the width and the height must be numbers above 0");

  cudaStream_t stream;
  cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  pipit_runner_options runner = {sizeof runner, PIPIT_DEVICE_CUDA,
                                 .precision = PIPIT_PRECISION_FP16, .stream = stream};
  pipit_detector_options options = {sizeof options, &runner};
  pipit_detector *detector;
  check(pipit_detector_create(argv[1], &options, &detector));

  size_t rows = (size_t)height * 3 / 2, stride;
  void *captured, *surface;
  cuda(cudaMallocHost(&captured, width * rows));
  cuda(cudaMallocPitch(&surface, &stride, width, rows));
  pipit_frame frame = {
      sizeof frame,          surface, width, height, PIPIT_PIXELS_NV12, PIPIT_BT709_LIMITED, stride,
      .memory = PIPIT_DEVICE};
  for (long number = 0; fread(captured, width * rows, 1, stdin) == 1; number++) {
    // The detector works on the same stream, so it need not wait for the upload.
    cuda(cudaMemcpy2DAsync(surface, stride, captured, width, width, rows, cudaMemcpyHostToDevice,
                           stream));
    const pipit_detection *found;
    size_t count;
    check(pipit_detector_run(detector, &frame, &found, &count));
    print_boxes(number, found, count);
  }

  pipit_detector_destroy(detector);
  cuda(cudaFree(surface));
  cuda(cudaFreeHost(captured));
  cuda(cudaStreamDestroy(stream));
  return 0;
}
