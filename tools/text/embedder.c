// pipit_embedder: an encoder with the head and the prompts of sentence-transformers.
#include <math.h>
#include <stdlib.h>

#include "engine/api.h"
#include "tools/text/sentence_files.h"

struct pipit_embedder {
  encoder texts;
  sentence_settings settings;
  bool told_of_prompt[PIPIT_TEXT_DOCUMENT + 1];
};

static pipit_status open_embedder(pipit_embedder *embedder, const char *name,
                                  const pipit_task_options *options) {
  encoder *e = &embedder->texts;
  OP_TRY(encoder_open(e, name, options));
  head h = head_start();
  pipit_status status = h.status;
  if (status == PIPIT_OK) status = sentence_files_read(e, &h, &embedder->settings);
  if (status != PIPIT_OK) h.status = status;
  return encoder_start(e, &h, embedder->settings.max_length);
}

pipit_status pipit_embedder_create(const char *name, const pipit_task_options *options,
                                   pipit_embedder **embedder) {
  OP_REQUIRE(embedder, "pipit_embedder_create needs a place for the embedder");
  *embedder = calloc(1, sizeof **embedder);
  if (!*embedder) return OP_NO_MEMORY();
  pipit_status status = open_embedder(*embedder, name, options);
  if (status != PIPIT_OK) {
    pipit_embedder_destroy(*embedder);
    *embedder = NULL;
  }
  return status;
}

void pipit_embedder_destroy(pipit_embedder *embedder) {
  if (!embedder) return;
  encoder_close(&embedder->texts);
  json_decref(embedder->settings.config);
  free(embedder);
}

const pipit_task_info *pipit_embedder_info(const pipit_embedder *embedder) {
  return embedder ? &embedder->texts.info : NULL;
}

// NULL if the role has none.
static const char *folders_prompt(pipit_embedder *embedder, pipit_text_role role) {
  static const char *const nouns[] = {"text", "query", "document"};
  const char *const *prompts = embedder->settings.prompts;
  const char *prompt = prompts[role], *for_queries = prompts[PIPIT_TEXT_QUERY];
  if (embedder->told_of_prompt[role]) return prompt;
  embedder->told_of_prompt[role] = true;
  if (prompt && *prompt) {
    api_notice(&embedder->texts.runner_options, "each %s gets the folder's prompt \"%s\"",
               nouns[role], prompt);
  } else if (role == PIPIT_TEXT_PLAIN && for_queries && *for_queries) {
    api_notice(&embedder->texts.runner_options,
               "the folder's prompt \"%s\" is for queries, and is not used", for_queries);
  }
  return prompt;
}

// Counts the tokens that a prompt puts before a text: its own, without one that closes a text.
static pipit_status count_prompt(encoder *e, const text_source *source, size_t *count) {
  pipit_text prompt = pipit_text_of(source->prompt);
  text_source alone = {&prompt, .count = 1, .lower_case = source->lower_case};
  const pipit_tokens *special;
  OP_TRY(pipit_tokenizer_encode(e->tokenizer, pipit_text_of(""), NULL, NULL, &special));
  OP_TRY_IN(window_fill(&e->texts, e->tokenizer, e->info.max_length, &alone, 0, NULL),
            "the prompt");
  const pipit_tokens *tokens = e->texts.texts;
  bool closed = special->count && tokens->count &&
                special->ids[special->count - 1] == tokens->ids[tokens->count - 1];
  *count = tokens->count - closed;
  return PIPIT_OK;
}

pipit_status pipit_embedder_run(pipit_embedder *embedder, const pipit_text *texts, size_t count,
                                const pipit_embed_options *options, pipit_tensor *vectors) {
  if (vectors) *vectors = (pipit_tensor){0};
  OP_REQUIRE(embedder && vectors, "embedding needs an embedder and a place for the vectors");
  pipit_embed_options read = {0};
  if (options) OP_TRY(API_READ(pipit_embed_options, options, &read));
  OP_REQUIRE((uint64_t)read.role <= PIPIT_TEXT_DOCUMENT, "the options' role is not valid");
  const char *prompt = read.prompt ? read.prompt : folders_prompt(embedder, read.role);
  const sentence_settings *settings = &embedder->settings;
  text_source source = {texts, NULL, count, prompt && *prompt ? prompt : NULL,
                        settings->lower_case};
  size_t skipped = 0;
  if (source.prompt && settings->excludes_prompt) {
    OP_TRY(count_prompt(&embedder->texts, &source, &skipped));
  }
  return encoder_run(&embedder->texts, &source, skipped, vectors);
}

float pipit_embedder_similarity(const pipit_embedder *embedder, const float *a, const float *b,
                                size_t dimension) {
  if (!embedder || !a || !b) return 0;
  double dot = 0, a_squares = 0, b_squares = 0, distance = 0;
  similarity measure = embedder->settings.measure;
  if (measure == SIMILARITY_EUCLIDEAN || measure == SIMILARITY_MANHATTAN) {
    for (size_t i = 0; i < dimension; i++) {
      double gap = fabs((double)a[i] - b[i]);
      distance += measure == SIMILARITY_MANHATTAN ? gap : gap * gap;
    }
    return (float)-(measure == SIMILARITY_MANHATTAN ? distance : sqrt(distance));
  }
  for (size_t i = 0; i < dimension; i++) {
    dot += (double)a[i] * b[i];
    a_squares += (double)a[i] * a[i];
    b_squares += (double)b[i] * b[i];
  }
  if (measure == SIMILARITY_DOT) return (float)dot;
  return (float)(dot / (fmax(sqrt(a_squares), 1e-12) * fmax(sqrt(b_squares), 1e-12)));
}
