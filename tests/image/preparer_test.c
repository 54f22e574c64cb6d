// Frames of every format become the tensors that their RGB pixels do, on the CPU and on a GPU.
// prepare_test.py holds the resizing itself to Pillow's and OpenCV's.
#include <math.h>
#include <string.h>

#include "ops/core/tensor.h"
#include "tests/image/frames.h"

#define OPTIONS(...) (&(pipit_image_options){sizeof(pipit_image_options), __VA_ARGS__})

static const pipit_port any_pixels = {"x", PIPIT_UINT8, 4, {-1, -1, -1, 3}};
static const pipit_port any_planes = {"x", PIPIT_FLOAT32, 4, {-1, 3, -1, -1}};

// Gives a host tensor.
static pipit_tensor prepare(pipit_runner *runner, const pipit_frame *frame, const pipit_port *input,
                            const pipit_image_options *options, pipit_frame_mapping *mapping) {
  pipit_preparer *preparer;
  pipit_tensor made, on_host;
  assert_ok(pipit_preparer_create(runner, input, options, &preparer));
  assert_ok(pipit_preparer_make_tensor(preparer, frame, 1, &made));
  assert_int_equal(made.memory, runner ? PIPIT_DEVICE : PIPIT_HOST);
  assert_ok(pipit_preparer_run(preparer, frame, &made, 0, mapping));
  pipit_preparer_destroy(preparer);
  assert_ok(pipit_tensor_create(made.type, made.rank, made.shape, PIPIT_HOST, 0, &on_host));
  assert_ok(pipit_tensor_copy(&on_host, &made));
  pipit_tensor_destroy(&made);
  return on_host;
}

// Destroys both.
static void assert_same(pipit_tensor got, pipit_tensor expected) {
  assert_true(op_same_shape(&got, &expected));
  assert_memory_equal(got.data, expected.data, op_tensor_bytes(&expected));
  pipit_tensor_destroy(&got);
  pipit_tensor_destroy(&expected);
}

// With the coefficients as the standards print them.
static double colour_at(const pipit_frame *frame, int x, int y, int colour) {
  const uint8_t *row = (const uint8_t *)frame->data + y * frame->stride;
  const uint8_t *pixel = row + x * pixel_bytes(frame->format);
  switch (frame->format) {
    case PIPIT_PIXELS_RGB:
    case PIPIT_PIXELS_RGBA: return pixel[colour];
    case PIPIT_PIXELS_BGR:
    case PIPIT_PIXELS_BGRA: return pixel[2 - colour];
    case PIPIT_PIXELS_GREY: return *pixel;
    default: break;
  }
  bool nv12 = frame->format == PIPIT_PIXELS_NV12, full = frame->colour_space % 2;
  const uint8_t *chroma = (const uint8_t *)frame->data + (frame->height + y / 2) * frame->stride;
  double u = (nv12 ? chroma[x / 2 * 2] : row[x / 2 * 4 + 1]) - 128;
  double v = (nv12 ? chroma[x / 2 * 2 + 1] : row[x / 2 * 4 + 3]) - 128;
  static const double weights[2][3][2] = {{{0, 1.402}, {-0.344136, -0.714136}, {1.772, 0}},
                                          {{0, 1.5748}, {-0.187324, -0.468124}, {1.8556, 0}}};
  const double *w = weights[frame->colour_space >= PIPIT_BT709_LIMITED][colour];
  double level = full ? *pixel + w[0] * u + w[1] * v
                      : 255 * ((*pixel - 16) / 219.0 + (w[0] * u + w[1] * v) / 224);
  return fmin(fmax(level, 0), 255);
}

static const pipit_region regions[] = {
    {0, 0, 74, 22}, {3, 5, 66, 14}, {8, 2, 33, 7}, {73, 21, 1, 1}};

static void each_frame(void (*check)(const pipit_frame *frame, void *context), void *context) {
  for (int format = 0; format <= PIPIT_PIXELS_YUYV; format++) {
    for (int i = 0; i < OP_COUNT(regions); i++) {
      pipit_frame frame = noise_frame(74, 22, format, i % 2 * 5);
      frame.region = regions[i];
      for (int space = 0; space < (format >= PIPIT_PIXELS_NV12 ? 4 : 1); space++) {
        frame.colour_space = space;
        check(&frame, context);
      }
      free((void *)frame.data);
    }
  }
}

static void check_colours(const pipit_frame *frame, void *context) {
  pipit_tensor rgb = prepare(NULL, frame, &any_pixels, NULL, NULL);
  const pipit_region *r = &frame->region;
  assert_true(rgb.shape[1] == r->height && rgb.shape[2] == r->width);
  for (int i = 0; i < pipit_tensor_count(&rgb); i++) {
    double expected =
        colour_at(frame, r->left + i / 3 % r->width, r->top + i / 3 / r->width, i % 3);
    assert_true(fabs(((uint8_t *)rgb.data)[i] - expected) < 0.51);
  }
  // Resizing sees the region alone, and sees it after its conversion.
  pipit_frame converted = {sizeof converted, rgb.data, r->width, r->height};
  for (int filter = 0; filter <= PIPIT_IMAGE_PLAIN; filter++) {
    const pipit_image_options *options = OPTIONS(.width = 19, .height = 17, .filter = filter);
    assert_same(prepare(NULL, frame, &any_planes, options, NULL),
                prepare(NULL, &converted, &any_planes, options, NULL));
  }
  pipit_tensor_destroy(&rgb);
}

static void formats_and_regions_give_their_colours(void **state) {
  each_frame(check_colours, NULL);
}

static void chroma_may_lie_apart(void **state) {
  pipit_frame whole = noise_frame(12, 6, PIPIT_PIXELS_NV12, 0), apart = whole;
  uint8_t chroma[3][20];
  for (int y = 0; y < 3; y++) memcpy(chroma[y], (const uint8_t *)whole.data + (6 + y) * 12, 12);
  apart.chroma = chroma;
  apart.chroma_stride = sizeof chroma[0];
  assert_same(prepare(NULL, &apart, &any_pixels, NULL, NULL),
              prepare(NULL, &whole, &any_pixels, NULL, NULL));
  free((void *)whole.data);
}

static const struct {
  pipit_port input;
  pipit_image_options options;
} ways[] = {
    {{"x", PIPIT_FLOAT32, 4, {1, 3, 40, 40}},
     {.filter = PIPIT_IMAGE_PLAIN, .letterbox = PIPIT_LETTERBOX_CENTRE, .letterbox_level = 114}},
    {{"x", PIPIT_FLOAT16, 4, {1, 50, 97, 3}},
     {.filter = PIPIT_IMAGE_BICUBIC, .bgr = 1, .mean = {0.1, 0.2, 0.3}, .std = {2, 3, 4}}},
    {{"x", PIPIT_INT8, 4, {1, 1, 3, 5}}, {0}},
    {{"x", PIPIT_FLOAT64, 3, {3, -1, -1}},
     {.width = 9,
      .height = 30,
      .crop_width = 16,
      .crop_height = 16,
      .filter = PIPIT_IMAGE_NEAREST}},
};

static void check_ways(const pipit_frame *frame, void *runner) {
  for (int i = 0; i < OP_COUNT(ways); i++) {
    pipit_image_options options = ways[i].options;
    options.size = sizeof options;
    for (int variant = 0; variant < 3; variant++) {
      pipit_tensor copy, expected = prepare(NULL, frame, &ways[i].input, &options, NULL);
      pipit_frame placed = frame_in(runner ? variant : PIPIT_HOST, *frame, &copy);
      setenv("PIPIT_CPU_ISA", (const char *[]){"portable", "avx2", "avx512"}[variant], 1);
      assert_same(prepare(runner, &placed, &ways[i].input, &options, NULL), expected);
      unsetenv("PIPIT_CPU_ISA");
      pipit_tensor_destroy(&copy);
    }
  }
}

static void instruction_sets_agree(void **state) { each_frame(check_ways, NULL); }

static void assert_maps(const pipit_frame_mapping *m, double x, double y, double to_x,
                        double to_y) {
  assert_float_equal(x * m->scale_x + m->offset_x, to_x, 1e-4);
  assert_float_equal(y * m->scale_y + m->offset_y, to_y, 1e-4);
}

static void letterboxes_map_back_to_the_frame(void **state) {
  pipit_frame frame = noise_frame(300, 200, PIPIT_PIXELS_RGB, 0);
  frame.region = (pipit_region){20, 50, 200, 70};
  pipit_frame_mapping mapping;
  pipit_image_options options = {sizeof options, .width = 64, .height = 64,
                                 .letterbox = PIPIT_LETTERBOX_CENTRE, .letterbox_level = 9};
  pipit_tensor square = prepare(NULL, &frame, &any_pixels, &options, &mapping);
  assert_maps(&mapping, 0, 21, 20, 50);
  assert_maps(&mapping, 64, 43, 220, 120);
  pipit_tensor inner = prepare(NULL, &frame, &any_pixels, OPTIONS(.width = 64, .height = 22), NULL);
  uint8_t expected[64][64 * 3];
  memset(expected, 9, sizeof expected);
  memcpy(expected[21], inner.data, 22 * sizeof expected[0]);
  assert_int_equal(op_tensor_bytes(&square), sizeof expected);
  assert_memory_equal(square.data, expected, sizeof expected);

  options.letterbox = PIPIT_LETTERBOX_TOP_LEFT;
  options.multiple = 32;
  pipit_tensor tight = prepare(NULL, &frame, &any_pixels, &options, &mapping);
  assert_string_equal(op_shape_text(&tight).text, "1x32x64x3");
  assert_memory_equal(tight.data, expected[21], op_tensor_bytes(&tight));
  assert_maps(&mapping, 64, 22, 220, 120);

  pipit_tensor cropped =
      prepare(NULL, &frame, &any_pixels,
              OPTIONS(.shorter_side = 35, .crop_width = 20, .crop_height = 35), &mapping);
  assert_maps(&mapping, 10, 35, 120, 120);
  pipit_tensor *made[] = {&square, &inner, &tight, &cropped};
  for (int i = 0; i < OP_COUNT(made); i++) pipit_tensor_destroy(made[i]);
  free((void *)frame.data);
}

// Regions grow and shrink, and nothing waits between them.
static void check_crops_make_a_batch(pipit_runner *runner, pipit_memory memory) {
  enum { CROPS = 6, SIDE = 24 };
  pipit_frame on_host = noise_frame(640, 360, PIPIT_PIXELS_NV12, 128);
  pipit_tensor copy, batch;
  pipit_frame frame = frame_in(memory, on_host, &copy);
  static float got[CROPS][3 * SIDE * SIDE];
  pipit_tensor view = {got, PIPIT_FLOAT32, .rank = 4, .shape = {CROPS, 3, SIDE, SIDE}};
  assert_ok(pipit_tensor_create(PIPIT_FLOAT32, 4, view.shape, runner ? PIPIT_DEVICE : PIPIT_HOST, 0,
                                &batch));
  const pipit_region crops[CROPS] = {{1, 1, 9, 9},      {7, 0, 101, 55}, {0, 0, 640, 360},
                                     {333, 97, 5, 200}, {2, 3, 5, 200},  {600, 301, 40, 59}};
  pipit_preparer *preparer;
  assert_ok(pipit_preparer_create(runner, &any_planes, NULL, &preparer));
  for (int slot = CROPS - 1; slot >= 0; slot--) {
    frame.region = crops[slot];
    assert_ok(pipit_preparer_run(preparer, &frame, &batch, slot, NULL));
  }
  pipit_preparer_destroy(preparer);
  assert_ok(pipit_tensor_copy(&view, &batch));
  for (int slot = 0; slot < CROPS; slot++) {
    on_host.region = crops[slot];
    pipit_tensor alone =
        prepare(NULL, &on_host, &any_planes, OPTIONS(.width = SIDE, .height = SIDE), NULL);
    assert_memory_equal(got[slot], alone.data, sizeof got[slot]);
    pipit_tensor_destroy(&alone);
  }
  pipit_tensor_destroy(&batch);
  pipit_tensor_destroy(&copy);
  free((void *)on_host.data);
}

static void crops_make_a_batch(void **state) { check_crops_make_a_batch(NULL, PIPIT_HOST); }

static void mistakes_are_named(void **state) {
  static uint8_t data[4096];
  static float planes[2][3][8][8];
  const size_t size = sizeof(pipit_frame);
  const struct {
    pipit_frame frame;
    const char *words;
  } frames[] = {
      {{0, data, 8, 8}, "size field"},
      {{size, NULL, 8, 8}, "no data"},
      {{size, data, 8, -8}, "is empty"},
      {{size, data, 8, 8, 7}, "not a pixel format"},
      {{size, data, 8, 8, PIPIT_PIXELS_NV12, 4}, "not a colour space"},
      {{size, data, 8, 8, .stride = 8}, "stride is 8 bytes, and a row of 8 RGB pixels takes 24"},
      {{size, data, 8, 8, .stride = -24}, "negative"},
      {{size, data, 8, 7, PIPIT_PIXELS_NV12}, "even width and height, not 8x7"},
      {{size, data, 7, 8, PIPIT_PIXELS_YUYV}, "even width, not 7"},
      {{size, data, 8, 8, PIPIT_PIXELS_NV12, .chroma_stride = 4}, "chroma stride is 4"},
      {{size, data, 8, 8, .chroma = data}, "not NV12"},
      {{size, data, 8, 8, .region = {5, 0, 4, 4}}, "4x4 pixels at 5,0 reaches outside the frame"},
      {{size, data, 8, 8, .region = {0, -1, 4, 4}}, "outside the frame"},
      {{size, data, 8, 8, .region = {INT32_MAX, 0, 4, 4}}, "outside the frame"},
      {{size, data, 8, 8, .region = {1, 1, 0, 4}}, "is empty"},
      {{size, data, 8, 8, .memory = PIPIT_DEVICE}, "the frame is on a GPU"},
  };
  const pipit_port input = {"x", PIPIT_FLOAT32, 4, {-1, 3, 8, 8}};
  pipit_tensor tensor = {planes, PIPIT_FLOAT32, .rank = 4, .shape = {2, 3, 8, 8}}, wrong;
  pipit_preparer *preparer;
  assert_refused(pipit_preparer_create(NULL, &input, OPTIONS(.letterbox_level = 114), &preparer),
                 PIPIT_INVALID, "no letterbox");
  assert_ok(pipit_preparer_create(NULL, &input, NULL, &preparer));
  for (int i = 0; i < OP_COUNT(frames); i++) {
    assert_refused(pipit_preparer_run(preparer, &frames[i].frame, &tensor, 0, NULL), PIPIT_INVALID,
                   frames[i].words);
  }
  pipit_frame good = {size, data, 8, 8};
  assert_refused(pipit_preparer_run(preparer, &good, &tensor, 2, NULL), PIPIT_INVALID, "no slot 2");
  wrong = tensor, wrong.shape[3] = 7;
  assert_refused(pipit_preparer_run(preparer, &good, &wrong, 0, NULL), PIPIT_INVALID, "2x3x8x7");
  wrong = tensor, wrong.type = PIPIT_FLOAT16;
  assert_refused(pipit_preparer_run(preparer, &good, &wrong, 0, NULL), PIPIT_INVALID,
                 "takes float32");
  wrong = tensor, wrong.strides[3] = 2;
  assert_refused(pipit_preparer_run(preparer, &good, &wrong, 0, NULL), PIPIT_INVALID, "dense");
  assert_refused(pipit_preparer_run(NULL, &good, &tensor, 0, NULL), PIPIT_INVALID, "NULL");
  assert_ok(pipit_preparer_run(preparer, &good, &tensor, 1, NULL));
  pipit_preparer_destroy(preparer);
}

static void the_gpu_gives_the_same_bits(void **state) {
  require_gpu();
  pipit_builder *builder;
  pipit_model *model;
  pipit_runner *runner;
  assert_ok(pipit_builder_create(0, &builder));
  assert_ok(pipit_builder_add_input(builder, "x", PIPIT_FLOAT32, -1, NULL));
  assert_ok(pipit_builder_add_output(builder, "x"));
  assert_ok(pipit_builder_finish(builder, &model));
  pipit_builder_destroy(builder);
  assert_ok(pipit_runner_create(
      model, &(pipit_runner_options){sizeof(pipit_runner_options), PIPIT_DEVICE_CUDA}, &runner));
  each_frame(check_ways, runner);
  pipit_frame large = noise_frame(1920, 1080, PIPIT_PIXELS_NV12, 128);
  check_ways(&large, runner);
  free((void *)large.data);
  for (int memory = 0; memory <= PIPIT_DEVICE; memory++) check_crops_make_a_batch(runner, memory);
  pipit_runner_destroy(runner);
  pipit_model_destroy(model);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(formats_and_regions_give_their_colours),
      cmocka_unit_test(chroma_may_lie_apart),
      cmocka_unit_test(instruction_sets_agree),
      cmocka_unit_test(letterboxes_map_back_to_the_frame),
      cmocka_unit_test(crops_make_a_batch),
      cmocka_unit_test(mistakes_are_named),
      cmocka_unit_test(the_gpu_gives_the_same_bits),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
