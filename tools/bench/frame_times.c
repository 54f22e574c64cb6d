// Times the way from a 1080p frame to a tensor, and with a detector, to boxes. Prints JSON.
// Usage: frame_times PHOTO [DETECTOR.onnx]. The photo is stretched to make the frame.
#include <pipit_image.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/inspect.h"
#include "engine/timing.h"

enum { WIDTH = 1920, HEIGHT = 1080, SIDE = 640, WARM_UP = 10, CPU_RUNS = 41, GPU_RUNS = 501 };

typedef struct rig {
  pipit_frame frame;
  pipit_preparer *preparer;
  pipit_tensor tensor;
  pipit_runner *runner;
  pipit_detector *detector;
  size_t boxes;
} rig;

static void check(pipit_status status) {
  if (status == PIPIT_OK) return;
  fprintf(stderr, "%s\n", pipit_last_error());
  exit(1);
}

static double median_ms(double (*time_once)(rig *), rig *r, int runs) {
  double times[GPU_RUNS];
  for (int i = -WARM_UP; i < runs; i++) times[OP_MAX(i, 0)] = time_once(r);
  return times_median(times, runs);
}

static double time_preparing(rig *r) {
  double start = clock_ms_on(CLOCK_THREAD_CPUTIME_ID);
  check(pipit_preparer_run(r->preparer, &r->frame, &r->tensor, 0, NULL));
  return clock_ms_on(CLOCK_THREAD_CPUTIME_ID) - start;
}

static double time_preparing_on_gpu(rig *r) {
  double start = clock_ms();
  check(pipit_preparer_run(r->preparer, &r->frame, &r->tensor, 0, NULL));
  check(device_stream_wait(pipit_runner_stream(r->runner)));
  return clock_ms() - start;
}

static double time_network(rig *r) {
  double between_events;
  check(inspect_runner_time(r->runner, &between_events));
  return between_events;
}

static double time_detecting(rig *r) {
  const pipit_detection *found;
  double start = clock_ms();
  check(pipit_detector_run(r->detector, &r->frame, &found, &r->boxes));
  return clock_ms() - start;
}

static pipit_tensor rgb_frame(const char *path) {
  pipit_port whole = {"frame", PIPIT_UINT8, 3, {HEIGHT, WIDTH, 3}};
  pipit_tensor photo, stretched;
  check(pipit_image_load(path, &photo));
  check(pipit_image_prepare(&photo, &whole, NULL, &stretched));
  pipit_tensor_destroy(&photo);
  return stretched;
}

// In BT.601's full range.
static pipit_tensor nv12_frame(const pipit_tensor *rgb) {
  pipit_tensor nv12;
  check(pipit_tensor_create(PIPIT_UINT8, 2, (int64_t[]){HEIGHT * 3 / 2, WIDTH}, PIPIT_HOST, 0,
                            &nv12));
  uint8_t(*planes)[WIDTH] = nv12.data;
  const uint8_t *pixel = rgb->data;
  for (int y = 0; y < HEIGHT; y++) {
    for (int x = 0; x < WIDTH; x++, pixel += 3) {
      double luma = 0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2];
      planes[y][x] = (uint8_t)luma;
      planes[HEIGHT + y / 2][x] =
          (uint8_t)(128 + (x % 2 ? (pixel[0] - luma) / 1.402 : (pixel[2] - luma) / 1.772));
    }
  }
  return nv12;
}

static pipit_frame frame_of_nv12(const pipit_tensor *nv12) {
  return (pipit_frame){
      sizeof(pipit_frame),   nv12->data, WIDTH, HEIGHT, PIPIT_PIXELS_NV12, PIPIT_BT601_FULL,
      .memory = nv12->memory};
}

// Into a letterbox of 640x640, as float32 planes.
static void report_preparing(const char *name, pipit_runner *runner, pipit_frame frame) {
  const pipit_port input = {"images", PIPIT_FLOAT32, 4, {1, 3, SIDE, SIDE}};
  for (int plain = 1; plain >= 0; plain--) {
    pipit_image_options options = {sizeof options,
                                   .filter = plain ? PIPIT_IMAGE_PLAIN : PIPIT_IMAGE_BILINEAR,
                                   .letterbox = PIPIT_LETTERBOX_CENTRE, .letterbox_level = 114};
    rig r = {frame, .runner = runner};
    check(pipit_preparer_create(runner, &input, &options, &r.preparer));
    check(pipit_preparer_make_tensor(r.preparer, &frame, 1, &r.tensor));
    printf("  \"%s_%s_ms\": %.4f,\n", name, plain ? "plain" : "antialiased",
           median_ms(runner ? time_preparing_on_gpu : time_preparing, &r, CPU_RUNS));
    pipit_preparer_destroy(r.preparer);
    pipit_tensor_destroy(&r.tensor);
  }
}

static void report_detecting(const char *path, const pipit_tensor *rgb, const pipit_tensor *nv12) {
  pipit_model *model;
  pipit_tensor on_device;
  pipit_frame rgb_on_host;
  check(pipit_model_load(path, &model));
  check(pipit_tensor_create(PIPIT_UINT8, 2, nv12->shape, PIPIT_DEVICE, 0, &on_device));
  check(pipit_tensor_copy(&on_device, nv12));
  check(pipit_frame_from_pixels(rgb, &rgb_on_host));
  rig r = {frame_of_nv12(&on_device)};
  pipit_runner_options runner = {sizeof runner, PIPIT_DEVICE_CUDA,
                                 .precision = PIPIT_PRECISION_FP16, .output_memory = PIPIT_DEVICE};
  const pipit_port *input = pipit_model_input(model, 0);
  check(pipit_runner_create(model, &runner, &r.runner));
  check(pipit_preparer_create(r.runner, input, NULL, &r.preparer));
  check(pipit_preparer_make_tensor(r.preparer, &r.frame, 1, &r.tensor));
  check(pipit_preparer_run(r.preparer, &r.frame, &r.tensor, 0, NULL));
  check(pipit_runner_set_input(r.runner, input->name, &r.tensor));
  check(pipit_detector_create(
      NULL, &(pipit_detector_options){sizeof(pipit_detector_options), &runner, model},
      &r.detector));
  printf("  \"device\": \"%s\",\n", pipit_runner_device_name(r.runner));
  report_preparing("gpu_nv12", r.runner, r.frame);
  report_preparing("gpu_rgb_from_host", r.runner, rgb_on_host);
  printf("  \"network_ms\": %.4f,\n", median_ms(time_network, &r, GPU_RUNS));
  printf("  \"frame_to_boxes_ms\": %.4f,\n", median_ms(time_detecting, &r, GPU_RUNS));
  printf("  \"boxes\": %zu,\n", r.boxes);
  pipit_detector_destroy(r.detector);
  pipit_preparer_destroy(r.preparer);
  pipit_runner_destroy(r.runner);
  pipit_tensor_destroy(&r.tensor);
  pipit_tensor_destroy(&on_device);
  pipit_model_destroy(model);
}

int main(int argc, char **argv) {
  if (argc < 2 || argc > 3)
    check(pipit_fail(PIPIT_INVALID, "usage: frame_times PHOTO [DETECTOR.onnx]"));
  pipit_tensor rgb = rgb_frame(argv[1]), nv12 = nv12_frame(&rgb);
  pipit_frame frame;
  check(pipit_frame_from_pixels(&rgb, &frame));
  puts("{");
  report_preparing("cpu_rgb", NULL, frame);
  report_preparing("cpu_nv12", NULL, frame_of_nv12(&nv12));
  if (argc == 3) report_detecting(argv[2], &rgb, &nv12);
  printf("  \"frame\": \"%dx%d\"\n}\n", WIDTH, HEIGHT);
  pipit_tensor_destroy(&nv12);
  pipit_tensor_destroy(&rgb);
  return 0;
}
