// A reply's text, as its tokens come. It only ever grows, and by whole characters. What may be the
// start of a stop string is held back until that is known.
#ifndef TOOLS_TEXT_REPLY_TEXT_H
#define TOOLS_TEXT_REPLY_TEXT_H

#include "tools/text/tokenizer/span.h"

// Starts as {0}, and is reused from one reply to the next.
typedef struct reply_text {
  const tokenizer *tokenizer;
  span_list stops;
  bool stopped;  // a stop string has come
  scratch text, held;

  // A token's text depends on its neighbours, so the latest tokens are decoded together.
  scratch window;
  size_t settled_ids;       // those at the window's start, which only give the rest their context
  size_t taken_characters;  // of the window's text
  tokenizer_output decoded;
} reply_text;

// The reply continues the text of `before`, which may decide whether it starts with a space.
PIPIT_MUST_USE pipit_status reply_text_start(reply_text *r, const tokenizer *t,
                                             const int32_t *before, size_t count);
PIPIT_MUST_USE pipit_status reply_text_add_stop(reply_text *r, span stop);
PIPIT_MUST_USE pipit_status reply_text_add(reply_text *r, int32_t id);
// Releases what was held back. Bytes that form no character become U+FFFD.
PIPIT_MUST_USE pipit_status reply_text_finish(reply_text *r);
// A NUL follows it.
span reply_text_so_far(const reply_text *r);
void reply_text_free(reply_text *r);

#endif  // TOOLS_TEXT_REPLY_TEXT_H
