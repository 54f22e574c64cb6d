// Draws a box round each face that Ultraface (version-RFB-320.onnx) finds in a photo.
#include <pipit_image.h>

#include "check.h"

int main(int argc, char **argv) {
  require(argc == 4, "usage: faces MODEL PHOTO OUTPUT.png");
  // A model that gives its own boxes has no family, so its preparation has to be spelled out.
  pipit_image_options preparation = {sizeof preparation, .filter = PIPIT_IMAGE_PLAIN,
                                     .mean = {127, 127, 127}, .std = {128, 128, 128}, .scale = 1};
  const char *const labels[] = {"background", "face"};
  pipit_detector_options options = {sizeof options,   .preparation = &preparation,
                                    .labels = labels, .label_count = 2,
                                    .min_score = 0.7, .iou = 0.3};
  pipit_detector *detector;
  check(pipit_detector_create(argv[1], &options, &detector));

  pipit_tensor pixels;
  pipit_frame frame;
  const pipit_detection *faces;
  size_t count;
  check(pipit_image_load(argv[2], &pixels));
  check(pipit_frame_from_pixels(&pixels, &frame));
  check(pipit_detector_run(detector, &frame, &faces, &count));
  for (const pipit_detection *face = faces; face < faces + count; face++) {
    printf("%.2f at %.0f,%.0f to %.0f,%.0f\n", face->score, face->left, face->top, face->right,
           face->bottom);
  }
  check(pipit_image_draw_detections(&pixels, faces, count));
  check(pipit_image_save_png(argv[3], &pixels));

  pipit_tensor_destroy(&pixels);
  pipit_detector_destroy(detector);
  return 0;
}
