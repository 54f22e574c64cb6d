// A small font for labels.
#ifndef TOOLS_IMAGE_DETECT_FONT_H
#define TOOLS_IMAGE_DETECT_FONT_H

#include <stdbool.h>

enum { FONT_WIDTH = 5, FONT_HEIGHT = 8 };  // the last row is for descenders

// Reads one character of UTF-8, and gives the glyph that stands for it. Latin-1's letters lose
// their accents, and any other character outside ASCII becomes an empty box.
int font_next_glyph(const char **text);
bool font_has_ink(int glyph, int x, int y);

#endif  // TOOLS_IMAGE_DETECT_FONT_H
