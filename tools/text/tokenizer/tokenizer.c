// Encoding and decoding: runs a text through the parts.
#include <stdlib.h>

#include "tools/text/tokenizer/pipeline.h"

typedef struct tokenizer_workspace {
  scratch texts[2], ids, type_ids, quoted;
  normalizer_memory normalizer;
  pre_tokenizer_memory pre_tokenizer;
  subword_memory model;
  decoder_memory decoder;
} workspace;

// One text on its way to ids.
typedef struct encoding {
  const tokenizer *t;
  workspace *memory;
  bool special_as_text;
  size_t enough;  // with more ids than this, the rest of the text would be cut off anyway
  tokenizer_stretches quoted;
  scratch *ids;
} encoding;

static size_t id_count(const encoding *e) { return SCRATCH_COUNT(int32_t, e->ids); }

// PIPIT_CANCELLED ends the text early.
static pipit_status encode_word(void *context, span word) {
  encoding *e = context;
  OP_TRY(subword_split(&e->t->model, word, &e->memory->model, e->ids));
  return id_count(e) > e->enough ? PIPIT_CANCELLED : PIPIT_OK;
}

static pipit_status encode_normalized(encoding *e, piece text) {
  const tokenizer *t = e->t;
  const scratch *bounds = &e->memory->quoted;
  tokenizer_stretches quoted = {SCRATCH_ITEMS(size_t, bounds), SCRATCH_COUNT(size_t, bounds) / 2};
  added_search search = {&t->added, &t->added.normalized, text, e->special_as_text, quoted};
  while (added_search_next(&search)) {
    OP_TRY(pre_tokenizer_run(&t->pre_tokenizer, &e->memory->pre_tokenizer, search.before,
                             encode_word, e));
    if (search.id >= 0) scratch_add_int(e->ids, search.id);
  }
  return PIPIT_OK;
}

// Finds where the quoted stretches of `text` will lie in `part` once that is normalized.
// Normalizing keeps no offsets, so each is the size that the part before it takes.
static pipit_status move_quoted(encoding *e, span text, piece part) {
  scratch *moved = scratch_clear(&e->memory->quoted);
  size_t start = (size_t)(part.text.data - text.data), end = start + part.text.size;
  for (size_t i = 0; e->t->added.normalized.tokens.id_count && i < 2 * e->quoted.count; i += 2) {
    const size_t *bounds = e->quoted.bounds + i;
    if (bounds[1] <= start || bounds[0] >= end) continue;
    size_t within[] = {bounds[0] > start ? bounds[0] : start, bounds[1] < end ? bounds[1] : end};
    for (int side = 0; side < 2; side++) {
      piece before = {span_between(text, start, within[side]), part.first};
      OP_TRY(normalizer_run(&e->t->normalizer, &e->memory->normalizer, &before));
      scratch_add(moved, &before.text.size, sizeof(size_t));
    }
  }
  return scratch_status(moved);
}

static pipit_status encode_raw(encoding *e, span text) {
  const tokenizer *t = e->t;
  added_search search = {&t->added, &t->added.raw, {text, true}, e->special_as_text, e->quoted};
  while (added_search_next(&search)) {
    OP_TRY(move_quoted(e, text, search.before));
    OP_TRY(normalizer_run(&t->normalizer, &e->memory->normalizer, &search.before));
    OP_TRY(encode_normalized(e, search.before));
    if (search.id >= 0) scratch_add_int(e->ids, search.id);
  }
  return PIPIT_OK;
}

static pipit_status encode_text(encoding e, span text, scratch *ids, id_range *result) {
  OP_REQUIRE(text.data || !text.size, "the text is NULL");
  if (!text.size) return PIPIT_OK;
  OP_TRY(utf8_check(text));
  e.ids = scratch_clear(ids);
  pipit_status status = encode_raw(&e, text);
  *result = (id_range){SCRATCH_ITEMS(int32_t, ids), id_count(&e)};
  return status == PIPIT_OK || status == PIPIT_CANCELLED ? scratch_status(ids) : status;
}

// The shorter text keeps up to half of the room, and the longer one gets the rest.
static void truncate_texts(id_range texts[2], size_t room, bool left) {
  int shorter = texts[0].count > texts[1].count;
  size_t kept[2];
  kept[shorter] = texts[shorter].count < room / 2 ? texts[shorter].count : room / 2;
  kept[!shorter] = room - kept[shorter];
  for (int i = 0; i < 2; i++) {
    if (kept[i] >= texts[i].count) continue;
    if (left) texts[i].ids += texts[i].count - kept[i];
    texts[i].count = kept[i];
  }
}

static pipit_status prepare_output(const tokenizer *t, tokenizer_output *output) {
  OP_REQUIRE(t && output, "the tokenizer or the output is NULL");
  *output = (tokenizer_output){.workspace = output->workspace};
  if (!output->workspace) output->workspace = calloc(1, sizeof(workspace));
  return output->workspace ? PIPIT_OK : OP_NO_MEMORY();
}

static pipit_status encode(const tokenizer *t, span text, const span *pair,
                           tokenizer_options options, tokenizer_output *output) {
  OP_TRY(prepare_output(t, output));
  workspace *memory = output->workspace;
  const id_template *template = pair ? &t->post_processor.pair : &t->post_processor.single;
  size_t special_count = options.omit_special_tokens ? 0 : template_special_count(template);
  size_t max_length = options.max_length ? options.max_length : SIZE_MAX;
  OP_REQUIRE(max_length >= special_count, "a length of %zu has no room for the %zu special tokens",
             max_length, special_count);

  // To cut a pair, both lengths must be known.
  size_t enough = pair || t->truncates_left ? SIZE_MAX : max_length;
  encoding e = {t, memory, options.special_tokens_as_text || t->special_as_text, enough,
                options.quoted};
  id_range texts[2] = {0};
  OP_TRY(encode_text(e, text, &memory->texts[0], &texts[0]));
  if (pair) OP_TRY_IN(encode_text(e, *pair, &memory->texts[1], &texts[1]), "the second text");
  bool too_long = texts[0].count + texts[1].count > max_length - special_count;
  if (too_long) truncate_texts(texts, max_length - special_count, t->truncates_left);

  template_fill(template, texts, !options.omit_special_tokens, scratch_clear(&memory->ids),
                scratch_clear(&memory->type_ids));
  OP_TRY(scratch_status(&memory->ids));
  OP_TRY(scratch_status(&memory->type_ids));
  output->ids = SCRATCH_ITEMS(int32_t, &memory->ids);
  output->type_ids = SCRATCH_ITEMS(int32_t, &memory->type_ids);
  output->count = SCRATCH_COUNT(int32_t, &memory->ids);
  output->truncated = too_long;
  return PIPIT_OK;
}

pipit_status tokenizer_encode(const tokenizer *t, tokenizer_text text, const tokenizer_text *pair,
                              const tokenizer_options *options, tokenizer_output *output) {
  return publish(encode(t, text, pair, options ? *options : (tokenizer_options){0}, output));
}

static pipit_status decode(const tokenizer *t, const int32_t *ids, size_t count,
                           bool skip_special_tokens, tokenizer_output *output) {
  OP_TRY(prepare_output(t, output));
  OP_REQUIRE(ids || !count, "the ids are NULL");
  decoder_memory *memory = &output->workspace->decoder;
  span_list *tokens = span_list_clear(&memory->tokens);
  for (size_t i = 0; i < count; i++) {
    if (skip_special_tokens && added_tokens_is_special(&t->added, ids[i])) continue;
    // An added token stands for the text that it matched, with any space that normalizing added.
    span token = vocabulary_token(&t->added.normalized.tokens, ids[i]);
    if (!token.data) token = tokenizer_token(t, ids[i]);
    if (!token.data) continue;
    scratch_add_text(&tokens->text, token);
    span_list_end_item(tokens);
  }
  return decoder_run(&t->decoder, memory, &output->text);
}

pipit_status tokenizer_decode(const tokenizer *t, const int32_t *ids, size_t count,
                              bool skip_special_tokens, tokenizer_output *output) {
  return publish(decode(t, ids, count, skip_special_tokens, output));
}

void tokenizer_output_free(tokenizer_output *output) {
  workspace *memory = output ? output->workspace : NULL;
  if (!memory) return;
  scratch_free(&memory->texts[0]);
  scratch_free(&memory->texts[1]);
  scratch_free(&memory->ids);
  scratch_free(&memory->type_ids);
  scratch_free(&memory->quoted);
  normalizer_memory_free(&memory->normalizer);
  pre_tokenizer_memory_free(&memory->pre_tokenizer);
  subword_memory_free(&memory->model);
  decoder_memory_free(&memory->decoder);
  free(memory);
  *output = (tokenizer_output){0};
}

int32_t tokenizer_id_count(const tokenizer *t) {
  int32_t added = t->added.contents.id_count, model = t->model.tokens.id_count;
  return added > model ? added : model;
}

tokenizer_text tokenizer_token(const tokenizer *t, int32_t id) {
  span added = vocabulary_token(&t->added.contents, id);
  return added.data ? added : vocabulary_token(&t->model.tokens, id);
}

int32_t tokenizer_id(const tokenizer *t, tokenizer_text token) {
  if (!token.data) return -1;
  int32_t added = vocabulary_id(&t->added.contents, token);
  return added >= 0 ? added : vocabulary_id(&t->model.tokens, token);
}

bool tokenizer_is_special(const tokenizer *t, int32_t id) {
  return added_tokens_is_special(&t->added, id);
}

int32_t tokenizer_pad_id(const tokenizer *t) { return t->pad_id; }

size_t tokenizer_max_length(const tokenizer *t) { return t->max_length; }
