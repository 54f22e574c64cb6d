// Drawing detections on a picture.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "tools/image/detect/font.h"
#include "tools/image/frame.h"

// Lines and letters grow by a dot for each so many pixels of the picture's size.
#define PIXELS_A_DOT 350

typedef struct colour {
  uint8_t levels[4];
} colour;

// All are light enough for black letters.
static const colour palette[] = {
    {{64, 224, 96, 255}},   {{255, 112, 96, 255}},  {{96, 176, 255, 255}},  {{255, 208, 48, 255}},
    {{224, 128, 255, 255}}, {{48, 224, 224, 255}},  {{255, 160, 48, 255}},  {{255, 144, 192, 255}},
    {{184, 232, 64, 255}},  {{168, 160, 255, 255}}, {{216, 184, 144, 255}},
};
static const colour black = {{0, 0, 0, 255}};

typedef struct canvas {
  image picture;
  int dot;  // in pixels
} canvas;

static void fill(const canvas *c, int left, int top, int width, int height, colour paint) {
  for (int y = OP_MAX(top, 0); y < OP_MIN(top + height, c->picture.height); y++) {
    for (int x = OP_MAX(left, 0); x < OP_MIN(left + width, c->picture.width); x++) {
      memcpy(image_pixel(&c->picture, x, y), paint.levels, c->picture.channels);
    }
  }
}

static int nearest_pixel(float at, int length) {
  return (int)lrintf(fminf(fmaxf(at, 0), (float)length));
}

static colour colour_of(const pipit_detection *box) {
  return palette[(unsigned)box->index % OP_COUNT(palette)];
}

static void draw_outline(const canvas *c, const pipit_detection *box) {
  int left = nearest_pixel(box->left, c->picture.width - 1);
  int top = nearest_pixel(box->top, c->picture.height - 1);
  int width = OP_MAX(nearest_pixel(box->right, c->picture.width) - left, 1);
  int height = OP_MAX(nearest_pixel(box->bottom, c->picture.height) - top, 1);
  int line = OP_MIN(c->dot + 1, OP_MIN(width, height));
  fill(c, left, top, width, line, colour_of(box));
  fill(c, left, top + height - line, width, line, colour_of(box));
  fill(c, left, top, line, height, colour_of(box));
  fill(c, left + width - line, top, line, height, colour_of(box));
}

static void draw_glyph(const canvas *c, int glyph, int left, int top) {
  for (int y = 0; y < FONT_HEIGHT; y++) {
    for (int x = 0; x < FONT_WIDTH; x++) {
      if (font_has_ink(glyph, x, y))
        fill(c, left + x * c->dot, top + y * c->dot, c->dot, c->dot, black);
    }
  }
}

// The caption stands on the box, or inside it where the picture has no room above.
static void draw_caption(const canvas *c, const pipit_detection *box) {
  char caption[128];
  if (box->label) {
    snprintf(caption, sizeof caption, "%.60s %.2f", box->label, box->score);
  } else {
    snprintf(caption, sizeof caption, "%d %.2f", box->index, box->score);
  }
  int glyphs[sizeof caption], count = 0;
  for (const char *at = caption; *at;) glyphs[count++] = font_next_glyph(&at);
  int advance = (FONT_WIDTH + 1) * c->dot;
  int width = count * advance + c->dot, height = (FONT_HEIGHT + 2) * c->dot;
  int left = nearest_pixel(box->left, OP_MAX(c->picture.width - width, 0));
  int top = nearest_pixel(box->top, c->picture.height);
  if (top >= height) top -= height;
  fill(c, left, top, width, height, colour_of(box));
  for (int i = 0; i < count; i++)
    draw_glyph(c, glyphs[i], left + c->dot + i * advance, top + c->dot);
}

pipit_status pipit_image_draw_detections(const pipit_tensor *pixels,
                                         const pipit_detection *detections, size_t count) {
  canvas c;
  OP_TRY(image_of_pixels(pixels, &c.picture));
  OP_REQUIRE(c.picture.channels >= 3, "boxes are drawn on RGB or RGBA pixels, and these are grey");
  OP_REQUIRE(detections || !count, "the detections are NULL");
  c.dot = 1 + (int)sqrt((double)c.picture.width * c.picture.height) / PIXELS_A_DOT;
  // The best are drawn last, and captions after all boxes, so that they stay on top.
  for (size_t i = count; i-- > 0;) draw_outline(&c, &detections[i]);
  for (size_t i = count; i-- > 0;) draw_caption(&c, &detections[i]);
  return PIPIT_OK;
}
