// libpipit_image: prepares pictures and camera frames for a model, and finds objects in them, as
// the pipit program does.
//
// Pixels are a dense uint8 host tensor of height x width x channels. Tensors that a call makes are
// freed with pipit_tensor_destroy(), and pipit_last_error() explains a failure. A preparer or a
// detector serves one thread at a time. All other calls are thread-safe.
#ifndef PIPIT_IMAGE_H
#define PIPIT_IMAGE_H

#include <pipit.h>

#ifdef __cplusplus
extern "C" {
#endif

// Gives the upright RGB pixels of a PNG, JPEG, BMP, GIF, PGM or PPM file.
PIPIT_CALL pipit_image_load(const char *path, pipit_tensor *pixels);
PIPIT_CALL pipit_image_load_memory(const void *data, size_t size, pipit_tensor *pixels);
// Writes pixels of 1 to 4 channels: grey or RGB, then perhaps alpha.
PIPIT_CALL pipit_image_save_png(const char *path, const pipit_tensor *pixels);

typedef enum pipit_image_filter {
  PIPIT_IMAGE_BILINEAR = 0,  // this and the next antialias, as Pillow does
  PIPIT_IMAGE_BICUBIC = 1,
  PIPIT_IMAGE_NEAREST = 2,
  PIPIT_IMAGE_PLAIN = 3,  // bilinear without antialiasing, as in OpenCV and most detectors
} pipit_image_filter;

// A letterbox keeps the picture's proportions, and pads the rest.
typedef enum pipit_letterbox {
  PIPIT_LETTERBOX_NONE = 0,
  PIPIT_LETTERBOX_CENTRE = 1,
  PIPIT_LETTERBOX_TOP_LEFT = 2,
} pipit_letterbox;

// Start from {sizeof(pipit_image_options)}. With no size and no crop, the picture takes the input's
// size, or keeps its own where that is dynamic. A float input gets (pixel * scale - mean) / std.
typedef struct pipit_image_options {
  size_t size;
  int shorter_side;             // resizes, keeping the proportions
  int width, height;            // or resizes to exactly this
  int crop_width, crop_height;  // then keeps the centre
  pipit_image_filter filter;
  int bgr;         // nonzero if the model takes blue first
  double mean[3];  // for each channel, in the model's order
  double std[3];   // 0 means 1
  double scale;    // 0 means 1/255
  pipit_letterbox letterbox;
  int letterbox_level;  // of the padding, from 0 to 255; YOLO detectors take 114
  // Makes dynamic sides multiples of this. A letterbox is padded up to the next, in place of
  // `width` and `height`. Any other picture is resized to the nearest.
  int64_t multiple;
} pipit_image_options;

// An initialiser for the options that ImageNet classifiers expect.
#define PIPIT_IMAGE_IMAGENET                                                        \
  {                                                                                 \
    sizeof(pipit_image_options), 256, 0, 0, 224, 224, PIPIT_IMAGE_BILINEAR, 0,      \
        {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}, 0, PIPIT_LETTERBOX_NONE, 0, 0 \
  }

// Makes a host tensor with `input`'s type, layout and channels, from pixels of 1 to 4 channels.
// Alpha is dropped. `options` may be NULL.
PIPIT_CALL pipit_image_prepare(const pipit_tensor *pixels, const pipit_port *input,
                               const pipit_image_options *options, pipit_tensor *tensor);

// ---- Frames: pixels as cameras and video decoders give them.

typedef enum pipit_pixel_format {
  PIPIT_PIXELS_RGB = 0,
  PIPIT_PIXELS_BGR = 1,
  PIPIT_PIXELS_RGBA = 2,  // alpha is dropped
  PIPIT_PIXELS_BGRA = 3,
  PIPIT_PIXELS_GREY = 4,
  PIPIT_PIXELS_NV12 = 5,  // rows of Y, and half as many rows of U and V in turn
  PIPIT_PIXELS_YUYV = 6,
} pipit_pixel_format;

// For NV12 and YUYV. The limited ranges put black at 16 and white at 235.
typedef enum pipit_colour_space {
  PIPIT_BT601_LIMITED = 0,  // most webcams, and SD video
  PIPIT_BT601_FULL = 1,     // JPEG
  PIPIT_BT709_LIMITED = 2,  // HD video
  PIPIT_BT709_FULL = 3,
} pipit_colour_space;

typedef struct pipit_region {
  int left, top, width, height;
} pipit_region;

// A view of memory; it owns nothing. Start from {sizeof(pipit_frame), data, width, height}: zero is
// the default of every other field.
typedef struct pipit_frame {
  size_t size;
  const void *data;
  int width, height;
  pipit_pixel_format format;
  pipit_colour_space colour_space;
  size_t stride;         // bytes from one row to the next; 0 if rows have no padding
  const void *chroma;    // NV12's U and V; NULL if they follow the last row of Y
  size_t chroma_stride;  // 0 if it is the same as `stride`
  pipit_memory memory;
  int device;           // the GPU's index, for PIPIT_DEVICE
  pipit_region region;  // the part that is used; all zero for the whole frame
} pipit_frame;

// Describes pixels of 1, 3 or 4 channels, in any memory, as a frame. Their rows may be padded.
PIPIT_CALL pipit_frame_from_pixels(const pipit_tensor *pixels, pipit_frame *frame);

// The point (x, y) of a prepared tensor is (x * scale_x + offset_x, y * scale_y + offset_y) in the
// whole frame. Both count pixels from the top left corner.
typedef struct pipit_frame_mapping {
  double scale_x, scale_y, offset_x, offset_y;
} pipit_frame_mapping;

// Prepares frames of any size and format for one input.
typedef struct pipit_preparer pipit_preparer;

// Work on a GPU goes to `runner`'s stream, so the runner must outlive the last run. `runner` may be
// NULL for work on the CPU, and `options` may be NULL.
PIPIT_CALL pipit_preparer_create(const pipit_runner *runner, const pipit_port *input,
                                 const pipit_image_options *options, pipit_preparer **preparer);
// Waits for its work. NULL is ignored.
PIPIT_API void pipit_preparer_destroy(pipit_preparer *preparer);
// Makes an uninitialised tensor on the runner's device, for `batch` frames like this one.
PIPIT_CALL pipit_preparer_make_tensor(const pipit_preparer *preparer, const pipit_frame *frame,
                                      int batch, pipit_tensor *tensor);
// Writes the frame to index `slot` of a dense tensor's batch. Where the input's size is dynamic,
// the tensor's own stands for it. `mapping` may be NULL.
//
// The CPU fills a tensor in host or pinned memory before the call returns. For one in device
// memory, the call only queues work. A PIPIT_HOST frame has then been read, but a frame in pinned
// or device memory is read in the stream's order.
PIPIT_CALL pipit_preparer_run(pipit_preparer *preparer, const pipit_frame *frame,
                              const pipit_tensor *tensor, int slot, pipit_frame_mapping *mapping);

// ---- Detectors: from a frame to boxes.

// The form of a detector's output, which brings its family's preparation and thresholds.
typedef enum pipit_head {
  PIPIT_HEAD_AUTO = 0,  // from the model's metadata or shapes; fails where they leave a doubt
  PIPIT_HEAD_YOLOV5 = 1,
  PIPIT_HEAD_YOLOV8 = 2,  // Ultralytics' exports since then
  PIPIT_HEAD_YOLOX = 3,
  PIPIT_HEAD_DETR = 4,
  PIPIT_HEAD_BOXES = 5,  // the model gives corners and scores
} pipit_head;

// Start from {sizeof(pipit_detector_options)}: zero is the default of every other field.
typedef struct pipit_detector_options {
  size_t size;
  // The device, the precision and the stream. Its `log` also gets the detector's own notices.
  const pipit_runner_options *runner;
  // Runs in place of the name's own model, so that several detectors can share the weights.
  const pipit_model *model;
  const pipit_image_options *preparation;  // replaces all of the family's or the folder's
  const char *const *labels;               // replace the model's own; they are copied
  int label_count;
  pipit_head head;
  double min_score;       // boxes score more than this; 0 takes the family's
  double iou;             // a box goes if it overlaps a better one by more; 0 takes the family's
  size_t max_detections;  // 0 takes the family's
} pipit_detector_options;

typedef struct pipit_detection {
  int index;  // of the class
  float score;
  float left, top, right, bottom;  // in the whole frame's pixels, and within its region
  const char *label;               // or NULL; valid as long as the detector
} pipit_detection;

typedef struct pipit_detector pipit_detector;

// `name` is an ONNX file, a Hugging Face folder, or a name that is in the Hugging Face cache. It
// may be NULL if the options give a model. `options` may be NULL.
PIPIT_CALL pipit_detector_create(const char *name, const pipit_detector_options *options,
                                 pipit_detector **detector);
// NULL is ignored.
PIPIT_API void pipit_detector_destroy(pipit_detector *detector);
// To ask for its device and its stream. Valid as long as the detector.
PIPIT_API const pipit_runner *pipit_detector_runner(const pipit_detector *detector);
// Reads the frame in the order of the runner's stream, and waits for the boxes. The best come
// first. They are valid until the next run.
PIPIT_CALL pipit_detector_run(pipit_detector *detector, const pipit_frame *frame,
                              const pipit_detection **detections, size_t *count);

// Draws boxes, with their labels and scores, on RGB or RGBA pixels.
PIPIT_CALL pipit_image_draw_detections(const pipit_tensor *pixels,
                                       const pipit_detection *detections, size_t count);

#ifdef __cplusplus
}
#endif

#endif  // PIPIT_IMAGE_H
