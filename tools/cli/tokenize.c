// pipit tokenize: each text's ids and tokens, on one line.
#include <stdlib.h>

#include "tools/cli/commands.h"
#include "tools/cli/texts.h"

// An id and its token, as they are printed. Making these once is most of the command's speed.
typedef struct spelling {
  char id[12];
  char *token;
} spelling;

typedef struct tokenizing {
  bool json;
  pipit_tokenizer *tokenizer;
  spelling *spellings;  // by id
  size_t spelling_count;
} tokenizing;

static char *quote(pipit_text token) {
  json_t *string = json_stringn(token.data, token.length);
  if (!string) string = json_text(token.data);
  char *quoted = must_have(json_dumps(string, JSON_ENCODE_ANY | JSON_ENSURE_ASCII));
  json_decref(string);
  return quoted;
}

static const spelling *spell(tokenizing *work, int32_t id) {
  if ((size_t)id >= work->spelling_count) {
    size_t count = OP_MAX((size_t)id + 1, 2 * work->spelling_count);
    work->spellings = must_have(reallocarray(work->spellings, count, sizeof(spelling)));
    while (work->spelling_count < count) work->spellings[work->spelling_count++].token = NULL;
  }
  spelling *known = &work->spellings[id];
  if (known->token) return known;
  pipit_text token = pipit_tokenizer_token(work->tokenizer, id);
  if (!token.data) token = pipit_text_of("");
  snprintf(known->id, sizeof known->id, "%d", id);
  known->token = work->json ? quote(token) : text_for_terminal(token.data, token.length);
  return known;
}

static void put(const char *text) {
  while (*text) putchar_unlocked(*text++);
}

static void print_tokens(tokenizing *work, const pipit_tokens *tokens) {
  const char *separator = work->json ? ", " : " ";
  print_row_start();
  put(work->json ? "{\"ids\": [" : "");
  for (size_t i = 0; i < tokens->count; i++) {
    if (i) put(separator);
    put(spell(work, tokens->ids[i])->id);
  }
  put(work->json ? "], \"tokens\": [" : "\t");
  for (size_t i = 0; i < tokens->count; i++) {
    if (i) put(separator);
    put(spell(work, tokens->ids[i])->token);
  }
  put(work->json ? "]}" : "\n");
}

static pipit_status tokenize_chunk(const text_reader *chunk, void *context) {
  tokenizing *work = context;
  for (size_t i = 0; i < chunk->count; i++) {
    const pipit_tokens *tokens;
    OP_TRY_IN(pipit_tokenizer_encode(work->tokenizer, chunk->texts[i], NULL, NULL, &tokens),
              "%s %zu", chunk->file ? "line" : "text", chunk->first + i + 1);
    print_tokens(work, tokens);
  }
  return PIPIT_OK;
}

pipit_status command_tokenize(const options *given, json_t *report) {
  tokenizing work = {given->json};
  char *path;
  OP_TRY(texts_find_model(given, HUB_TOKENIZER, &path));
  pipit_status status = pipit_tokenizer_load(path, &work.tokenizer);
  free(path);
  OP_TRY(status);
  text_reader reader;
  print_rows_start("texts");
  status = texts_read(&reader, given, tokenize_chunk, &work);
  pipit_tokenizer_destroy(work.tokenizer);
  for (size_t i = 0; i < work.spelling_count; i++) free(work.spellings[i].token);
  free(work.spellings);
  return status;
}
