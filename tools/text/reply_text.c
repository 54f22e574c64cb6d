#include "tools/text/reply_text.h"

#include "tools/text/tokenizer/unicode.h"

#define REPLACEMENT SPAN("\uFFFD")
#define MOST_TOKENS_OF_A_CHARACTER 4

static size_t count_characters(span text) {
  size_t count = 0;
  for (size_t i = 0; i < text.size; i++) count += !utf8_is_continuation(text.data[i]);
  return count;
}

static span skip_characters(span text, size_t count) {
  size_t at = 0;
  for (; count > 0 && at < text.size; count--) at += utf8_width(text.data[at]);
  return span_from(text, at);
}

// U+FFFD at the end may be a character whose other bytes are yet to come.
static span without_unfinished(span text) {
  while (text.size >= REPLACEMENT.size &&
         span_starts_with(span_from(text, text.size - REPLACEMENT.size), REPLACEMENT)) {
    text.size -= REPLACEMENT.size;
  }
  return text;
}

static pipit_status decode_window(reply_text *r) {
  OP_TRY(scratch_status(&r->window));
  return tokenizer_decode(r->tokenizer, SCRATCH_ITEMS(int32_t, &r->window),
                          SCRATCH_COUNT(int32_t, &r->window), true, &r->decoded);
}

static void drop_start(scratch *buffer, size_t size) {
  buffer->size -= size;
  if (size) memmove(buffer->data, buffer->data + size, buffer->size);
}

static pipit_status settle_window(reply_text *r) {
  OP_TRY(decode_window(r));
  r->settled_ids = SCRATCH_COUNT(int32_t, &r->window);
  r->taken_characters = count_characters(r->decoded.text);
  return PIPIT_OK;
}

pipit_status reply_text_start(reply_text *r, const tokenizer *t, const int32_t *before,
                              size_t count) {
  r->tokenizer = t;
  r->stopped = false;
  span_list_clear(&r->stops);
  scratch_clear(&r->text);
  scratch_clear(&r->held);
  // The context must not start within a character.
  for (size_t kept = 1; kept <= count && kept <= MOST_TOKENS_OF_A_CHARACTER; kept++) {
    scratch_add(scratch_clear(&r->window), before + count - kept, kept * sizeof *before);
    OP_TRY(settle_window(r));
    span text = r->decoded.text;
    if (text.size && span_find(text, 0, REPLACEMENT) == text.size) return PIPIT_OK;
  }
  scratch_clear(&r->window);
  r->settled_ids = r->taken_characters = 0;
  return PIPIT_OK;
}

pipit_status reply_text_add_stop(reply_text *r, span stop) {
  OP_REQUIRE(stop.data && stop.size, "a stop string is empty");
  OP_TRY_IN(utf8_check(stop), "a stop string");
  scratch_add_text(&r->stops.text, stop);
  span_list_end_item(&r->stops);
  return span_list_status(&r->stops);
}

// Where the first stop string starts; or with `partly`, the first that the text's end cuts short.
static size_t find_stop(const reply_text *r, span text, bool partly) {
  for (size_t at = 0; at < text.size; at++) {
    span rest = span_from(text, at);
    for (size_t i = 0; i < span_list_count(&r->stops); i++) {
      span stop = span_list_item(&r->stops, i);
      if (partly ? span_starts_with(stop, rest) : span_starts_with(rest, stop)) return at;
    }
  }
  return text.size;
}

static pipit_status release(reply_text *r, span more, bool is_last) {
  scratch_add_text(&r->held, more);
  OP_TRY(scratch_status(&r->held));
  span held = scratch_text(&r->held);
  size_t size = find_stop(r, held, false);
  r->stopped = size < held.size;
  if (!r->stopped && !is_last) size = find_stop(r, held, true);
  scratch_add(&r->text, held.data, size);
  OP_TRY(scratch_status(&r->text));
  r->text.data[r->text.size] = '\0';  // a scratch always has a byte to spare
  drop_start(&r->held, size);
  return PIPIT_OK;
}

pipit_status reply_text_add(reply_text *r, int32_t id) {
  scratch_add_int(&r->window, id);
  OP_TRY(decode_window(r));
  span whole = without_unfinished(r->decoded.text);
  span more = skip_characters(whole, r->taken_characters);
  r->taken_characters += count_characters(more);
  OP_TRY(release(r, more, false));
  if (!more.size || whole.size < r->decoded.text.size) return PIPIT_OK;
  drop_start(&r->window, r->settled_ids * sizeof id);
  return settle_window(r);
}

pipit_status reply_text_finish(reply_text *r) {
  if (r->stopped) return PIPIT_OK;
  OP_TRY(decode_window(r));
  return release(r, skip_characters(r->decoded.text, r->taken_characters), true);
}

span reply_text_so_far(const reply_text *r) {
  return r->text.size ? scratch_text(&r->text) : SPAN("");
}

void reply_text_free(reply_text *r) {
  span_list_free(&r->stops);
  scratch_free(&r->text);
  scratch_free(&r->held);
  scratch_free(&r->window);
  tokenizer_output_free(&r->decoded);
}
