#include "tools/text/window.h"

#include <stdlib.h>
#include <utf8proc.h>

#define LEAST_PART_TEXTS 16
#define TOKENIZING_CYCLES 10000  // roughly, for a sentence

typedef struct window_part window_part;

typedef struct filling {
  const pipit_tokenizer *tokenizer;
  tokenizer_options options;
  const text_source *source;
  size_t first, count, part_count;
  window_part *parts;
  pipit_tokens *unsorted;
} filling;

// NULL if there is no memory; `items` is then still valid.
static void *with_room(void *items, size_t *room, size_t needed, size_t item_size) {
  if (items && needed <= *room) return items;
  size_t larger = OP_MAX(needed, 2 * *room + 256);
  void *grown = reallocarray(items, larger, item_size);
  if (grown) *room = larger;
  return grown;
}

// The length of a token such as [SEP] at the start of the text, or 0.
static size_t bracketed_token_length(const tokenizer *t, const uint8_t *text, size_t size) {
  enum { LONGEST = 32 };
  if (*text != '[' && *text != '<') return 0;
  const uint8_t *last = memchr(text, *text == '[' ? ']' : '>', OP_MIN(size, LONGEST));
  size_t length = last ? (size_t)(last + 1 - text) : 0;
  return length && tokenizer_id(t, (tokenizer_text){(const char *)text, length}) >= 0 ? length : 0;
}

// Special tokens keep their case. Writes at most twice as many bytes. Those that are no UTF-8 stay,
// for the tokenizer to report.
static char *append_lowered(const tokenizer *t, char *to, pipit_text text) {
  enum { CAPITAL_I_WITH_DOT = 0x130 };  // the one letter whose lower case is two characters
  const uint8_t *at = (const uint8_t *)text.data;
  for (size_t left = text.length; left;) {
    int32_t code;
    utf8proc_ssize_t length = utf8proc_iterate(at, (utf8proc_ssize_t)left, &code);
    if (length < 1) return mempcpy(to, at, left);
    size_t kept = bracketed_token_length(t, at, left);
    if (kept) {
      to = mempcpy(to, at, kept);
      length = (utf8proc_ssize_t)kept;
    } else if (code == CAPITAL_I_WITH_DOT) {
      to = mempcpy(to, "i\xcc\x87", 3);
    } else {
      to += utf8proc_encode_char(utf8proc_tolower(code), (uint8_t *)to);
    }
    at += length;
    left -= (size_t)length;
  }
  return to;
}

static pipit_status compose(const filling *f, window_part *part, pipit_text *text) {
  const text_source *source = f->source;
  OP_REQUIRE(text->data || !text->length, "its data is NULL");
  pipit_text pieces[] = {pipit_text_of(source->prompt), *text};
  char *end = with_room(part->text, &part->text_room, 2 * (pieces[0].length + text->length), 1);
  if (!end) return OP_NO_MEMORY();
  part->text = end;
  for (const pipit_text *piece = pieces; piece < pieces + 2; piece++) {
    if (!piece->length) continue;
    end = source->lower_case ? append_lowered(f->tokenizer->core, end, *piece)
                             : mempcpy(end, piece->data, piece->length);
  }
  *text = (pipit_text){part->text, (size_t)(end - part->text)};
  return PIPIT_OK;
}

static pipit_status encode(const filling *f, window_part *part, size_t index) {
  const text_source *source = f->source;
  pipit_text text = source->texts[index];
  if (source->prompt || source->lower_case) OP_TRY(compose(f, part, &text));
  const pipit_text *pair = source->pairs ? &source->pairs[index] : NULL;
  return tokens_encode(f->tokenizer, text, pair, &f->options, &part->output);
}

// The part's block holds each text's ids and then its type ids.
static pipit_status tokenize_part(const filling *f, window_part *part, size_t first, size_t end) {
  const tokenizer_output *output = &part->output;
  for (size_t i = first, used = 0; i < end; i++, used += 2 * output->count) {
    OP_TRY_IN(encode(f, part, f->first + i), "text %zu", f->first + i);
    int32_t *ids = with_room(part->ids, &part->id_room, used + 2 * output->count, sizeof *ids);
    if (!ids) return OP_NO_MEMORY();
    part->ids = ids;
    for (size_t k = 0; k < output->count; k++) {
      ids[used + k] = output->ids[k];
      ids[used + output->count + k] = output->type_ids[k];
    }
    f->unsorted[i] = (pipit_tokens){.count = output->count, .truncated = output->truncated};
  }
  const int32_t *ids = part->ids;
  for (pipit_tokens *text = f->unsorted + first; text < f->unsorted + end; text++) {
    text->ids = ids;
    text->type_ids = ids + text->count;
    ids += 2 * text->count;
  }
  return PIPIT_OK;
}

static void tokenize_parts(const void *job, int64_t first, int64_t end) {
  const filling *f = job;
  for (size_t i = (size_t)first; i < (size_t)end; i++) {
    window_part *part = &f->parts[i];
    part->status =
        tokenize_part(f, part, f->count * i / f->part_count, f->count * (i + 1) / f->part_count);
    if (part->status == PIPIT_OK) continue;
    free(part->error);
    part->error = strdup(pipit_last_error());  // which is this thread's own
  }
}

static int longest_first(const void *first, const void *second, void *texts) {
  size_t a = *(const size_t *)first, b = *(const size_t *)second;
  const pipit_tokens *all = texts;
  if (all[a].count != all[b].count) return all[a].count > all[b].count ? -1 : 1;
  return (a > b) - (a < b);
}

pipit_status window_fill(window *w, const pipit_tokenizer *t, size_t max_length,
                         const text_source *source, size_t first, op_threads *threads) {
  size_t count = OP_MIN(source->count - first, WINDOW_TEXTS);
  if (!w->texts) w->texts = calloc(2 * WINDOW_TEXTS, sizeof *w->texts);
  if (!w->indices) w->indices = calloc(WINDOW_TEXTS, sizeof *w->indices);
  if (!w->texts || !w->indices) return OP_NO_MEMORY();
  size_t most_parts = OP_MIN(2 * (size_t)op_threads_count(threads), WINDOW_PARTS);
  size_t parts = OP_MIN(OP_CEIL_DIV(count, LEAST_PART_TEXTS), most_parts);
  pipit_tokens *unsorted = w->texts + WINDOW_TEXTS;
  filling f = {t, {.max_length = max_length}, source, first, count, parts, w->parts, unsorted};
  op_parallel(threads, (int64_t)parts, (int64_t)(count / parts) * TOKENIZING_CYCLES, tokenize_parts,
              &f);
  for (const window_part *part = w->parts; part < w->parts + parts; part++) {
    if (part->status == PIPIT_OK) continue;
    return part->error ? OP_FAIL(part->status, "%s", part->error) : OP_NO_MEMORY();
  }

  for (size_t i = 0; i < count; i++) w->indices[i] = i;
  qsort_r(w->indices, count, sizeof *w->indices, longest_first, unsorted);
  for (size_t i = 0; i < count; i++) {
    w->texts[i] = unsorted[w->indices[i]];
    w->indices[i] += first;
  }
  w->count = count;
  return PIPIT_OK;
}

void window_free(window *w) {
  for (window_part *part = w->parts; part < w->parts + WINDOW_PARTS; part++) {
    tokenizer_output_free(&part->output);
    free(part->text);
    free(part->ids);
    free(part->error);
  }
  free(w->texts);
  free(w->indices);
}
