// From a model's output to a picture.
#ifndef TOOLS_IMAGE_DRAW_H
#define TOOLS_IMAGE_DRAW_H

#include "tools/image/prepare.h"

bool image_fits_tensor(const pipit_tensor *tensor);
// Draws a dense tensor that fits. `input` is the layout and size of the picture that the model was
// given, or all zero; it shows which axis holds the planes. `how` gets a phrase for the way that
// values became levels.
PIPIT_MUST_USE pipit_status image_from_tensor(const pipit_tensor *tensor, const image_layout *input,
                                              bool bgr, image *picture, const char **how);

#endif  // TOOLS_IMAGE_DRAW_H
