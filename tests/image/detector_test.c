// Detectors in C: regions, mistakes, and a GPU's boxes beside the CPU's. detect_test.py holds each
// family's boxes to its published arithmetic.
#include <string.h>

#include "ops/core/tensor.h"
#include "tests/image/frames.h"

enum { SIDE = 96, CELLS = 12 * 12 + 6 * 6 + 3 * 3, CLASSES = 5 };

static void add_constant(pipit_builder *builder, const char *name, pipit_type type, int count,
                         void *values) {
  assert_ok(
      pipit_builder_add_constant(builder, name, &(pipit_tensor){values, type, .rank = 1, {count}}));
}

#define NODE(op, output, ...)                                                  \
  assert_ok(pipit_builder_add_node(builder, op, (const char *[]){__VA_ARGS__}, \
                                   OP_COUNT(((const char *[]){__VA_ARGS__})),  \
                                   (const char *[]){output}, 1, NULL, 0))

// Its features are pixels from the middle of the input, each times a factor, so that both devices
// get the same numbers to decode.
static pipit_model *make_detector(pipit_head head) {
  bool on_grids = head == PIPIT_HEAD_YOLOX, by_rows = head != PIPIT_HEAD_YOLOV8;
  int64_t anchors = head == PIPIT_HEAD_YOLOV5 ? 3 * CELLS : CELLS, features = 4 + by_rows + CLASSES;
  int64_t shape[] = {1, by_rows ? anchors : features, by_rows ? features : anchors};
  float factors[3 * CELLS * (5 + CLASSES)];
  for (int i = 0; i < anchors * features; i++) {
    int64_t feature = by_rows ? i % features : i / anchors;
    factors[i] = on_grids      ? (feature < 4 ? 1.5f : 1) / 255
                 : feature < 4 ? (feature < 2 ? SIDE : 40)
                               : 1;
  }
  pipit_builder *builder;
  pipit_model *model;
  assert_ok(pipit_builder_create(0, &builder));
  assert_ok(
      pipit_builder_add_input(builder, "images", PIPIT_FLOAT32, 4, (int64_t[]){1, 3, SIDE, SIDE}));
  add_constant(builder, "all", PIPIT_INT64, 1, (int64_t[]){-1});
  add_constant(builder, "start", PIPIT_INT64, 1, (int64_t[]){SIDE * SIDE / 3});
  add_constant(builder, "end", PIPIT_INT64, 1, (int64_t[]){SIDE * SIDE / 3 + anchors * features});
  add_constant(builder, "shape", PIPIT_INT64, 3, shape);
  add_constant(builder, "factors", PIPIT_FLOAT32, (int)(anchors * features), factors);
  NODE("Reshape", "flat", "images", "all");
  NODE("Slice", "some", "flat", "start", "end");
  NODE("Mul", "scaled", "some", "factors");
  NODE("Reshape", "output", "scaled", "shape");
  assert_ok(pipit_builder_add_output(builder, "output"));
  assert_ok(pipit_builder_declare(builder, "output", PIPIT_FLOAT32, 3, shape, NULL));
  assert_ok(pipit_builder_finish(builder, &model));
  pipit_builder_destroy(builder);
  return model;
}

static pipit_detector *open_detector(pipit_head head, pipit_device device) {
  static const char *const labels[CLASSES] = {"ash", "birch", "cedar", "dogwood", "elm"};
  pipit_model *model = make_detector(head);
  pipit_runner_options runner = {sizeof runner, device, .threads = 1};
  pipit_detector_options options = {
      sizeof options, &runner, model, .labels = labels, .label_count = CLASSES, .min_score = 0.4};
  pipit_detector *detector;
  assert_ok(pipit_detector_create(NULL, &options, &detector));
  pipit_model_destroy(model);
  return detector;
}

// The second finds them `left` and `top` further on.
static void assert_same_boxes(pipit_detector *first, const pipit_frame *first_frame,
                              pipit_detector *second, const pipit_frame *second_frame, float left,
                              float top) {
  const pipit_detection *expected, *got;
  size_t expected_count, count;
  assert_ok(pipit_detector_run(first, first_frame, &expected, &expected_count));
  assert_ok(pipit_detector_run(second, second_frame, &got, &count));
  assert_true(count > 5);
  assert_int_equal(count, expected_count);
  for (size_t i = 0; i < count; i++) {
    assert_true(got[i].score == expected[i].score && got[i].score > 0.4f);
    assert_true(i == 0 || got[i].score <= got[i - 1].score);
    assert_int_equal(got[i].label[0], 'a' + expected[i].index);
    assert_float_equal(got[i].left, expected[i].left + left, 0.01);
    assert_float_equal(got[i].top, expected[i].top + top, 0.01);
    assert_float_equal(got[i].right, expected[i].right + left, 0.01);
    assert_float_equal(got[i].bottom, expected[i].bottom + top, 0.01);
  }
}

static void a_regions_boxes_are_in_the_whole_frames_pixels(void **state) {
  pipit_frame whole = noise_frame(320, 240, PIPIT_PIXELS_BGR, 4), part = whole;
  whole.region = (pipit_region){31, 17, 200, 151};
  part.data = (const uint8_t *)whole.data + 17 * whole.stride + 31 * 3;
  part.width = 200, part.height = 151;
  for (pipit_head head = PIPIT_HEAD_YOLOV5; head <= PIPIT_HEAD_YOLOX; head++) {
    pipit_detector *one = open_detector(head, PIPIT_DEVICE_CPU),
                   *other = open_detector(head, PIPIT_DEVICE_CPU);
    assert_same_boxes(one, &part, other, &whole, 31, 17);
    pipit_detector_destroy(one);
    pipit_detector_destroy(other);
  }
  free((void *)whole.data);
}

static void mistakes_are_named(void **state) {
  pipit_detector *detector;
  pipit_detector_options options = {sizeof options, .iou = 2};
  assert_refused(pipit_detector_create(NULL, NULL, &detector), PIPIT_INVALID, "name is NULL");
  assert_refused(pipit_detector_create("no.onnx", &options, &detector), PIPIT_INVALID,
                 "from 0 to 1");
  assert_refused(pipit_detector_create("/no/such.onnx", NULL, &detector), PIPIT_IO_ERROR,
                 "/no/such.onnx");
  assert_null(detector);
  assert_null(pipit_detector_runner(NULL));
  pipit_detector_destroy(NULL);

  detector = open_detector(PIPIT_HEAD_YOLOV8, PIPIT_DEVICE_CPU);
  assert_string_equal(pipit_runner_device_name(pipit_detector_runner(detector)), "cpu");
  uint8_t black[8 * 8 * 3] = {0};
  pipit_frame frame = {sizeof frame, black, 8, 8, .memory = PIPIT_DEVICE};
  const pipit_detection *found;
  size_t count = 1;
  assert_refused(pipit_detector_run(detector, &frame, &found, &count), PIPIT_INVALID, "on a GPU");
  assert_refused(pipit_detector_run(detector, NULL, &found, &count), PIPIT_INVALID, "NULL");
  frame.memory = PIPIT_HOST;
  assert_ok(pipit_detector_run(detector, &frame, &found, &count));
  assert_int_equal(count, 0);
  pipit_detector_destroy(detector);
}

static void drawing_stays_within_the_picture(void **state) {
  const pipit_detection boxes[] = {{-7, 0.5f, -1e30f, -5, 1e30f, 1e9f, "\xff\xc3 crêpe 猫\n\xc3"},
                                   {3, __builtin_nanf(""), __builtin_nanf(""), 9, 2, 1, NULL}};
  for (int side = 1; side < 40; side += 19) {
    pipit_tensor pixels = {calloc(side * side, 4), PIPIT_UINT8, .rank = 3, {side, side, 4}};
    assert_ok(pipit_image_draw_detections(&pixels, boxes, 2));
    assert_int_equal(((uint8_t *)pixels.data)[side * side * 4 - 1], 255);
    pixels.shape[2] = 1;
    assert_refused(pipit_image_draw_detections(&pixels, boxes, 2), PIPIT_INVALID, "grey");
    free(pixels.data);
  }
}

// The later runs replay the model's graph, on frames of other sizes.
static void the_gpu_finds_the_same_boxes(void **state) {
  require_gpu();
  for (pipit_head head = PIPIT_HEAD_YOLOV5; head <= PIPIT_HEAD_YOLOX; head++) {
    pipit_detector *cpu = open_detector(head, PIPIT_DEVICE_CPU),
                   *gpu = open_detector(head, PIPIT_DEVICE_CUDA);
    for (int run = 0; run < 9; run++) {
      pipit_tensor copy;
      pipit_frame frame = noise_frame(200 + 34 * run, 400 - 18 * run, PIPIT_PIXELS_NV12, 24);
      pipit_frame placed = frame_in(run % 3, frame, &copy);
      assert_same_boxes(cpu, &frame, gpu, &placed, 0, 0);
      pipit_tensor_destroy(&copy);
      free((void *)frame.data);
    }
    pipit_detector_destroy(cpu);
    pipit_detector_destroy(gpu);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_regions_boxes_are_in_the_whole_frames_pixels),
      cmocka_unit_test(mistakes_are_named),
      cmocka_unit_test(drawing_stays_within_the_picture),
      cmocka_unit_test(the_gpu_finds_the_same_boxes),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
