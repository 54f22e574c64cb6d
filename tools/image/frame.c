#include "tools/image/frame.h"

#include <math.h>

#include "engine/api.h"

// Beyond this a stride is a mistake, such as a negative number.
#define LONGEST_STRIDE ((size_t)INT32_MAX)

static const struct {
  const char *name;
  int pixel_bytes, places[3];
} formats[] = {
    [PIPIT_PIXELS_RGB] = {"RGB", 3, {0, 1, 2}},   [PIPIT_PIXELS_BGR] = {"BGR", 3, {2, 1, 0}},
    [PIPIT_PIXELS_RGBA] = {"RGBA", 4, {0, 1, 2}}, [PIPIT_PIXELS_BGRA] = {"BGRA", 4, {2, 1, 0}},
    [PIPIT_PIXELS_GREY] = {"grey", 1, {0, 0, 0}}, [PIPIT_PIXELS_NV12] = {"NV12", 1, {0, 1, 2}},
    [PIPIT_PIXELS_YUYV] = {"YUYV", 2, {0, 1, 2}},
};

static pipit_status accept_stride(const pipit_frame *frame, const char *name, size_t usual,
                                  size_t *stride) {
  size_t row_bytes = (size_t)frame->width * formats[frame->format].pixel_bytes;
  if (!*stride) *stride = usual ? usual : row_bytes;
  OP_REQUIRE(*stride <= LONGEST_STRIDE, "the frame's %s is negative or too large: %td bytes", name,
             (ptrdiff_t)*stride);
  OP_REQUIRE(*stride >= row_bytes,
             "the frame's %s is %zu bytes, and a row of %d %s pixels takes %zu", name, *stride,
             frame->width, formats[frame->format].name, row_bytes);
  return PIPIT_OK;
}

static pipit_status accept_chroma(pipit_frame *frame) {
  OP_REQUIRE(frame->format != PIPIT_PIXELS_YUYV || frame->width % 2 == 0,
             "a YUYV frame has an even width, not %d; use its region for an odd one", frame->width);
  if (frame->format != PIPIT_PIXELS_NV12) {
    OP_REQUIRE(!frame->chroma && !frame->chroma_stride,
               "the frame has a chroma plane, but its format is %s and not NV12",
               formats[frame->format].name);
    return PIPIT_OK;
  }
  OP_REQUIRE(frame->width % 2 == 0 && frame->height % 2 == 0,
             "an NV12 frame has an even width and height, not %dx%d; use its region for odd ones",
             frame->width, frame->height);
  if (!frame->chroma) frame->chroma = (const uint8_t *)frame->data + frame->height * frame->stride;
  return accept_stride(frame, "chroma stride", frame->stride, &frame->chroma_stride);
}

static pipit_status accept_region(pipit_frame *frame) {
  pipit_region *r = &frame->region;
  if (!(r->left | r->top | r->width | r->height)) {
    *r = (pipit_region){0, 0, frame->width, frame->height};
  }
  OP_REQUIRE(r->width > 0 && r->height > 0, "the frame's region of %dx%d pixels is empty", r->width,
             r->height);
  OP_REQUIRE(r->left >= 0 && r->top >= 0 && r->left <= frame->width - r->width &&
                 r->top <= frame->height - r->height,
             "the region of %dx%d pixels at %d,%d reaches outside the frame of %dx%d", r->width,
             r->height, r->left, r->top, frame->width, frame->height);
  return PIPIT_OK;
}

pipit_status frame_accept(const pipit_frame *given, pipit_frame *frame) {
  OP_REQUIRE(given, "the frame is NULL");
  OP_TRY(API_READ(pipit_frame, given, frame));
  frame->size = sizeof *frame;
  OP_REQUIRE(frame->data, "the frame has no data");
  OP_TRY(image_check_size(frame->width, frame->height));
  OP_REQUIRE((unsigned)frame->format <= PIPIT_PIXELS_YUYV, "%d is not a pixel format",
             (int)frame->format);
  OP_REQUIRE((unsigned)frame->colour_space <= PIPIT_BT709_FULL, "%d is not a colour space",
             (int)frame->colour_space);
  OP_REQUIRE((unsigned)frame->memory <= PIPIT_DEVICE, "%d is not a kind of memory",
             (int)frame->memory);
  OP_TRY(accept_stride(frame, "stride", 0, &frame->stride));
  OP_TRY(accept_chroma(frame));
  return accept_region(frame);
}

static int32_t fixed_point(double x) { return (int32_t)lrint(ldexp(x, YUV_BITS)); }

// Each standard gives the shares of red and blue in Y, and the rest follows from those.
static yuv_matrix matrix_of(pipit_colour_space space) {
  bool bt709 = space == PIPIT_BT709_LIMITED || space == PIPIT_BT709_FULL;
  bool full = space == PIPIT_BT601_FULL || space == PIPIT_BT709_FULL;
  double red = bt709 ? 0.2126 : 0.299, blue = bt709 ? 0.0722 : 0.114, green = 1 - red - blue;
  double chroma_range = full ? 1 : 255.0 / 224;
  double red_v = 2 * (1 - red) * chroma_range, blue_u = 2 * (1 - blue) * chroma_range;
  return (yuv_matrix){.black = full ? 0 : 16,
                      .luma = fixed_point(full ? 1 : 255.0 / 219),
                      .red_v = fixed_point(red_v),
                      .green_u = fixed_point(-blue_u * blue / green),
                      .green_v = fixed_point(-red_v * red / green),
                      .blue_u = fixed_point(blue_u)};
}

image_frame frame_view(const pipit_frame *frame) {
  const pipit_region *region = &frame->region;
  bool nv12 = frame->format == PIPIT_PIXELS_NV12, yuv = nv12 || frame->format == PIPIT_PIXELS_YUYV;
  image_frame view = {.stride = frame->stride,
                      .width = region->width,
                      .height = region->height,
                      .pixel_bytes = formats[frame->format].pixel_bytes,
                      .left = yuv ? region->left % 2 : 0,
                      .top = nv12 ? region->top % 2 : 0};
  memcpy(view.places, formats[frame->format].places, sizeof view.places);
  size_t left = region->left - view.left, top = region->top - view.top;
  view.data = (const uint8_t *)frame->data + top * frame->stride + left * view.pixel_bytes;
  if (!yuv) return view;
  view.chroma_row_shift = nv12;
  view.chroma_stride = nv12 ? frame->chroma_stride : frame->stride;
  view.chroma =
      nv12 ? (const uint8_t *)frame->chroma + top / 2 * view.chroma_stride + left : view.data + 1;
  view.matrix = matrix_of(frame->colour_space);
  return view;
}

static bool has_strides(const pipit_tensor *pixels) {
  return pixels->strides[0] || pixels->strides[1] || pixels->strides[2];
}

pipit_status image_of_pixels(const pipit_tensor *pixels, image *picture) {
  OP_REQUIRE(pixels && pixels->data && pixels->memory != PIPIT_DEVICE &&
                 pixels->type == PIPIT_UINT8 && pixels->rank == 3 && pixels->shape[2] >= 1 &&
                 pixels->shape[2] <= 4,
             "pixels must be uint8 in host memory, of height x width x 1 to 4 channels");
  OP_TRY(image_check_size(pixels->shape[1], pixels->shape[0]));
  OP_REQUIRE(!has_strides(pixels) || op_is_dense(pixels), "pixels must be dense");
  *picture =
      (image){(int)pixels->shape[1], (int)pixels->shape[0], (int)pixels->shape[2], pixels->data};
  return PIPIT_OK;
}

pipit_tensor pixels_of_image(const image *picture) {
  return (pipit_tensor){picture->pixels, PIPIT_UINT8, .rank = 3,
                        .shape = {picture->height, picture->width, picture->channels}};
}

pipit_frame frame_of_image(const image *picture) {
  return (pipit_frame){sizeof(pipit_frame), picture->pixels, picture->width, picture->height,
                       picture->channels == 1   ? PIPIT_PIXELS_GREY
                       : picture->channels == 3 ? PIPIT_PIXELS_RGB
                                                : PIPIT_PIXELS_RGBA};
}

pipit_status pipit_frame_from_pixels(const pipit_tensor *pixels, pipit_frame *frame) {
  OP_REQUIRE(pixels && frame, "pipit_frame_from_pixels needs pixels and a place for the frame");
  const int64_t *shape = pixels->shape, *strides = pixels->strides;
  OP_REQUIRE(pixels->type == PIPIT_UINT8 && pixels->rank == 3 &&
                 (shape[2] == 1 || shape[2] == 3 || shape[2] == 4),
             "a frame's pixels must be uint8, of height x width x 1, 3 or 4 channels");
  OP_TRY(image_check_size(shape[1], shape[0]));
  OP_REQUIRE(!has_strides(pixels) ||
                 ((shape[2] == 1 || strides[2] == 1) && (shape[1] == 1 || strides[1] == shape[2]) &&
                  (shape[0] == 1 || strides[0] >= shape[1] * shape[2])),
             "a frame's rows must be dense, and follow one another from the top");
  *frame = frame_of_image(&(image){(int)shape[1], (int)shape[0], (int)shape[2], pixels->data});
  frame->stride = shape[0] > 1 ? (size_t)strides[0] : 0;
  frame->memory = pixels->memory;
  frame->device = pixels->device;
  return PIPIT_OK;
}
