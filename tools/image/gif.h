// Pillow gives a GIF's transparent pixels their colour in the palette. stb_image leaves them black.
#ifndef TOOLS_IMAGE_GIF_H
#define TOOLS_IMAGE_GIF_H

#include "tools/image/image.h"

// The first frame, which need not cover the whole picture.
typedef struct gif_frame {
  int left, top, width, height;
  uint8_t surround[3];  // the transparent colour, or else the palette's first
} gif_frame;

// Switches off the first frame's transparency in the file. A damaged file gives an empty frame.
gif_frame gif_make_opaque(uint8_t *file, size_t size);
// Paints what lies outside the frame, in a picture of at least 3 channels.
void gif_paint_surround(const gif_frame *frame, image *picture);

#endif  // TOOLS_IMAGE_GIF_H
