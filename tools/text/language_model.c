#include "tools/text/language_model.h"

#include <stdio.h>
#include <stdlib.h>

#include "engine/api.h"

static void keep(pipit_status status, kept_failure *kept) {
  kept->status = status;
  if (status != PIPIT_OK) snprintf(kept->message, sizeof kept->message, "%s", pipit_last_error());
}

static pipit_status recall(const kept_failure *kept) {
  return kept->status == PIPIT_OK ? PIPIT_OK : OP_FAIL(kept->status, "%s", kept->message);
}

static pipit_status load(const char *name, const pipit_generator_options *given,
                         language_model *m) {
  pipit_generator_options options = {0};
  if (given) OP_TRY(API_READ(pipit_generator_options, given, &options));
  if (options.runner) OP_TRY(API_READ(pipit_runner_options, options.runner, &m->runner_options));
  m->runner_options.size = sizeof m->runner_options;
  static const decoder_weights weights[] = {DECODER_AS_STORED, DECODER_INT8, DECODER_INT4};
  OP_REQUIRE(options.weights >= 0 && options.weights < OP_COUNT(weights),
             "%lld is not a pipit_weights", (long long)options.weights);
  OP_REQUIRE(options.context <= INT32_MAX, "a context of %zu tokens is too long", options.context);

  models_path path, folder;
  OP_TRY(pretrained_path(name, &path));
  OP_TRY(pretrained_folder(name, &folder));
  decoder_options wanted = {.context = (int64_t)options.context,
                            .weights = weights[options.weights]};
  OP_TRY(decoder_load(path.text, &wanted, &m->decoder));
  keep(tokenizer_load(folder.text, &m->tokenizer), &m->no_tokenizer);
  keep(chat_load(folder.text, &m->chat), &m->no_chat);
  return generation_config_read(folder.text, &m->runner_options, &m->defaults);
}

pipit_status language_model_load(const char *name, const pipit_generator_options *options,
                                 language_model **loaded) {
  *loaded = calloc(1, sizeof **loaded);
  if (!*loaded) return OP_NO_MEMORY();
  atomic_init(&(*loaded)->users, 1);
  return load(name, options, *loaded);
}

language_model *language_model_share(language_model *model) {
  atomic_fetch_add(&model->users, 1);
  return model;
}

void language_model_release(language_model *model) {
  if (!model || atomic_fetch_sub(&model->users, 1) > 1) return;
  pipit_model_destroy(model->decoder.model);
  generation_config_free(&model->defaults);
  tokenizer_destroy(model->tokenizer);
  chat_free(&model->chat);
  free(model);
}

static pipit_status encode_chat(const language_model *m, const pipit_request *request,
                                tokenizer_output *output) {
  OP_REQUIRE(request->message_count, "a chat needs a message");
  pipit_status status = recall(&m->no_chat);
  if (status == PIPIT_OK) {
    status = chat_encode(&m->chat, m->tokenizer, request->messages, request->message_count, output);
  }
  if (status == PIPIT_OK) return PIPIT_OK;
  return OP_FAIL(status, "%s. A prompt that is plain text (--raw) needs no template",
                 pipit_last_error());
}

static pipit_status encode(const language_model *m, const pipit_request *request,
                           tokenizer_output *output) {
  OP_REQUIRE(!!request->messages + !!request->text.data + !!request->ids == 1,
             "a request needs exactly one of messages, text and ids");
  if (request->ids) {
    output->ids = request->ids;
    output->count = request->id_count;
    return PIPIT_OK;
  }
  OP_TRY(recall(&m->no_tokenizer));
  if (request->messages) return encode_chat(m, request, output);
  tokenizer_text text = {request->text.data, request->text.length};
  OP_TRY_IN(tokenizer_encode(m->tokenizer, text, NULL, NULL, output), "the prompt");
  return PIPIT_OK;
}

pipit_status language_model_prompt(const language_model *m, const pipit_request *request,
                                   tokenizer_output *output) {
  OP_TRY(encode(m, request, output));
  if (!output->count) {
    OP_REQUIRE(m->defaults.start_id >= 0, "the prompt is empty, and the model has no bos_token_id");
    output->ids = &m->defaults.start_id;
    output->count = 1;
  }
  long long context = m->decoder.context, longest = m->decoder.longest_context;
  if (output->count > (size_t)context) {
    op_message_set("the prompt has %zu tokens, and the context holds %lld", output->count, context);
    if (longest == context) return PIPIT_INVALID;
    return OP_FAIL(PIPIT_INVALID, "%s; this model allows a context (--context) of up to %lld",
                   pipit_last_error(), longest);
  }
  for (size_t i = 0; i < output->count; i++) {
    OP_REQUIRE(output->ids[i] >= 0 && output->ids[i] < m->decoder.vocabulary,
               "the prompt has the id %d, and the model has only %lld tokens", output->ids[i],
               (long long)m->decoder.vocabulary);
  }
  return PIPIT_OK;
}

int32_t language_model_eos_id(const language_model *m) {
  const json_t *token = json_object_get(m->chat.special_tokens, "eos_token");
  tokenizer_text text = {json_string_value(token), json_string_length(token)};
  return m->tokenizer ? tokenizer_id(m->tokenizer, text) : -1;
}
