// Checking an application's frames, and describing them for resampling.
#ifndef TOOLS_IMAGE_FRAME_H
#define TOOLS_IMAGE_FRAME_H

#include <pipit_image.h>

#include "tools/image/image.h"
#include "tools/image/resample/resample.h"

// Gives a copy that is valid, with no field left to its default.
PIPIT_MUST_USE pipit_status frame_accept(const pipit_frame *given, pipit_frame *frame);
// The region of a frame that has been accepted.
image_frame frame_view(const pipit_frame *frame);

// Views an application's pixels as a picture that does not own them.
PIPIT_MUST_USE pipit_status image_of_pixels(const pipit_tensor *pixels, image *picture);
pipit_tensor pixels_of_image(const image *picture);
// For a picture of 1, 3 or 4 channels.
pipit_frame frame_of_image(const image *picture);

#endif  // TOOLS_IMAGE_FRAME_H
