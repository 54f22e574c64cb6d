// Making and destroying generators.
#include <stdlib.h>

#include "tools/text/generator.h"

static pipit_status open_generator(pipit_generator *g) {
  const language_model *m = g->model;
  OP_TRY(sequence_create(&m->decoder, &m->runner_options, &g->sequence));
  g->facts =
      (pipit_generator_facts){.device_name = pipit_runner_device_name(sequence_runner(g->sequence)),
                              .context = (size_t)m->decoder.context,
                              .vocabulary = (size_t)m->decoder.vocabulary,
                              .sampling = &m->defaults.sampling,
                              .has_chat_template = m->chat.source || m->no_chat.status != PIPIT_OK};
  g->ids = calloc(g->facts.context, sizeof *g->ids);
  g->reply = NO_REPLY;
  return g->ids ? PIPIT_OK : OP_NO_MEMORY();
}

// Takes over the model, whose loading gave `status`.
static pipit_status create(pipit_status status, language_model *model,
                           pipit_generator **generator) {
  *generator = calloc(1, sizeof **generator);
  if (!*generator) {
    language_model_release(model);
    return OP_NO_MEMORY();
  }
  (*generator)->model = model;
  if (status == PIPIT_OK) status = open_generator(*generator);
  if (status != PIPIT_OK) {
    pipit_generator_destroy(*generator);
    *generator = NULL;
  }
  return status;
}

pipit_status pipit_generator_create(const char *name, const pipit_generator_options *options,
                                    pipit_generator **generator) {
  OP_REQUIRE(generator, "pipit_generator_create needs a place for the generator");
  language_model *model;
  pipit_status status = language_model_load(name, options, &model);
  return create(status, model, generator);
}

pipit_status pipit_generator_clone(const pipit_generator *original, pipit_generator **generator) {
  if (generator) *generator = NULL;
  OP_REQUIRE(original && generator, "cloning needs a generator, and a place for the new one");
  return create(PIPIT_OK, language_model_share(original->model), generator);
}

void pipit_generator_destroy(pipit_generator *generator) {
  if (!generator) return;
  sequence_destroy(generator->sequence);
  language_model_release(generator->model);
  tokenizer_output_free(&generator->prompt);
  reply_text_free(&generator->text);
  scratch_free(&generator->stop_tokens);
  free(generator->ids);
  free(generator);
}

const pipit_generator_facts *pipit_generator_info(const pipit_generator *generator) {
  return generator ? &generator->facts : NULL;
}
