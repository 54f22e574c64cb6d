// The loop from a prompt to a reply, a token at a time.
#include "tools/text/generator.h"

#include <sys/random.h>

#include "engine/api.h"
#include "engine/timing.h"

typedef struct stop_token {
  int32_t id;
  pipit_stop_reason reason;
} stop_token;

// ---- Starting a reply

static pipit_status set_sampling(pipit_generator *g) {
  pipit_sampling s = g->model->defaults.sampling;
  if (g->request.sampling) OP_TRY(API_READ(pipit_sampling, g->request.sampling, &s));
  OP_TRY(sampling_check(&s));
  uint64_t seed = g->request.seed ? g->request.seed : g->model->runner_options.seed;
  if (!seed && s.temperature > 0 && getrandom(&seed, sizeof seed, 0) != sizeof seed) {
    return OP_FAIL(PIPIT_IO_ERROR, "cannot draw a seed: %m");
  }
  return sequence_set_sampling(
      g->sequence,
      &(sequence_sampling){s.temperature, (double)s.top_k, s.top_p, s.repetition_penalty, seed});
}

// Reused work rounds differently, and one seed must give one text whatever came before. So only a
// prompt that carries on from a reply keeps the cache.
static size_t count_reusable(const pipit_generator *g) {
  const pipit_reply *last = &g->reply;
  size_t computed = last->id_count ? last->prompt_count + last->id_count - 1 : 0, same = 0;
  while (same < computed && same + 1 < g->prompt.count && g->ids[same] == g->prompt.ids[same])
    same++;
  for (size_t i = 0; g->request.messages && i < g->request.message_count; i++) {
    if (!strcmp(g->request.messages[i].role, "assistant")) return same;
  }
  return same >= last->prompt_count ? same : 0;
}

static void add_stop_token(pipit_generator *g, int32_t id, pipit_stop_reason reason) {
  scratch_add(&g->stop_tokens, &(stop_token){id, reason}, sizeof(stop_token));
}

static pipit_status add_stop_string(pipit_generator *g, span stop) {
  const tokenizer *t = g->model->tokenizer;
  OP_REQUIRE(t, "a stop string needs a tokenizer: %s", g->model->no_tokenizer.message);
  OP_TRY(reply_text_add_stop(&g->text, stop));
  // The text leaves special tokens out, so their ids must stop it.
  int32_t id = tokenizer_id(t, stop);
  if (tokenizer_is_special(t, id)) add_stop_token(g, id, PIPIT_STOP_STRING);
  return PIPIT_OK;
}

static pipit_status set_stops(pipit_generator *g) {
  const pipit_request *request = &g->request;
  const generation_config *defaults = &g->model->defaults;
  scratch_clear(&g->stop_tokens);
  const json_t *item;
  size_t i;
  if (!request->ignore_stop_tokens) {
    json_array_foreach(defaults->stop_ids, i, item) {
      add_stop_token(g, (int32_t)json_number_value(item), PIPIT_STOP_TOKEN);
    }
    // Many fine-tunes end their turns with a token that only their tokenizer names.
    if (request->messages || !defaults->stop_ids) {
      add_stop_token(g, language_model_eos_id(g->model), PIPIT_STOP_TOKEN);
    }
    json_array_foreach(g->model->tokenizer ? defaults->stop_strings : NULL, i, item) {
      OP_TRY(add_stop_string(g, (span){json_string_value(item), json_string_length(item)}));
    }
  }
  OP_REQUIRE(request->stops || !request->stop_count, "the stop strings are NULL");
  for (i = 0; i < request->stop_count; i++) {
    OP_TRY(add_stop_string(g, (span){request->stops[i].data, request->stops[i].length}));
  }
  return scratch_status(&g->stop_tokens);
}

static size_t choose_most_tokens(const pipit_generator *g) {
  const generation_config *defaults = &g->model->defaults;
  size_t prompt = g->reply.prompt_count;
  if (g->request.max_tokens) return g->request.max_tokens;
  if (defaults->max_new_tokens) return defaults->max_new_tokens;
  if (defaults->max_length > prompt) return defaults->max_length - prompt;
  if (defaults->max_length) {
    api_notice(&g->model->runner_options, "the prompt is past the max_length of " GENERATION_CONFIG
                                          ", so that is not applied");
  }
  return SIZE_MAX;
}

static size_t context_left(const pipit_generator *g) {
  return g->facts.context - g->reply.prompt_count;
}

static pipit_status check_not_cancelled(pipit_generator *g) {
  return atomic_load(&g->cancelled) ? OP_FAIL(PIPIT_CANCELLED, "the reply was cancelled")
                                    : PIPIT_OK;
}

// A long prompt takes the CPU seconds, so it gets one chunk at a time.
static pipit_status feed_prompt(pipit_generator *g) {
  const pipit_request *request = &g->request;
  size_t done = g->reply.cached_count, total = g->reply.prompt_count;
  size_t stride = generator_is_on_gpu(g) ? total : SEQUENCE_CHUNK;
  bool reports = request->progress && total - done > stride;
  if (!done) sequence_clear(g->sequence);
  g->queued_tokens = 1;
  while (done < total) {
    OP_TRY(check_not_cancelled(g));
    done = OP_MIN(done + stride, total);
    OP_TRY(sequence_feed(g->sequence, g->ids, (int64_t)done));
    pipit_status status =
        reports ? request->progress(request->progress_context, done, total) : PIPIT_OK;
    if (status != PIPIT_OK) return OP_FAIL(status, "the progress function ended the call");
  }
  return PIPIT_OK;
}

static pipit_status start(pipit_generator *g, const pipit_request *request) {
  g->start_ms = clock_ms();
  OP_TRY(API_READ(pipit_request, request, &g->request));
  OP_TRY(language_model_prompt(g->model, &g->request, &g->prompt));
  size_t count = g->prompt.count, reusable = count_reusable(g);
  memmove(g->ids, g->prompt.ids, count * sizeof *g->ids);
  g->reply = (pipit_reply){{""}, g->ids + count, 0, g->ids, count, reusable};
  OP_TRY(set_sampling(g));
  if (g->model->tokenizer) {
    OP_TRY(
        reply_text_start(&g->text, g->model->tokenizer, g->ids, g->request.messages ? 0 : count));
  }
  OP_TRY(set_stops(g));
  g->most_tokens = choose_most_tokens(g);
  if (context_left(g) == 0) {
    g->reply.stop_reason = PIPIT_STOP_CONTEXT;
    return PIPIT_OK;
  }
  return feed_prompt(g);
}

pipit_status pipit_generator_start(pipit_generator *generator, const pipit_request *request,
                                   const pipit_reply **reply) {
  if (reply) *reply = generator ? &generator->reply : NULL;
  OP_REQUIRE(generator && request && reply,
             "generating needs a generator, a request and a place for the reply");
  atomic_store(&generator->cancelled, false);
  pipit_status status = start(generator, request);
  if (status != PIPIT_OK) generator->reply = NO_REPLY;
  return status;
}

// ---- Its tokens

// A GPU gets its next step before the host has seen this token, so that it never waits. On the CPU
// that would only delay the token.
static pipit_status take_token(pipit_generator *g, int32_t *token) {
  size_t wanted = g->reply.id_count + (generator_is_on_gpu(g) ? SEQUENCE_MOST_QUEUED : 1);
  wanted = OP_MIN(wanted, OP_MIN(g->most_tokens, context_left(g)));
  for (; g->queued_tokens < wanted; g->queued_tokens++) OP_TRY(sequence_step(g->sequence));
  return sequence_take(g->sequence, token);
}

static pipit_stop_reason reason_of_token(const pipit_generator *g, int32_t token) {
  const stop_token *stops = SCRATCH_ITEMS(stop_token, &g->stop_tokens);
  for (size_t i = 0; i < SCRATCH_COUNT(stop_token, &g->stop_tokens); i++) {
    if (stops[i].id == token) return stops[i].reason;
  }
  return PIPIT_NOT_STOPPED;
}

static pipit_status advance(pipit_generator *g) {
  pipit_reply *reply = &g->reply;
  OP_TRY(check_not_cancelled(g));
  int32_t token;
  OP_TRY(take_token(g, &token));
  g->ids[reply->prompt_count + reply->id_count++] = token;
  double elapsed_ms = clock_ms() - g->start_ms;
  if (reply->id_count == 1) {
    reply->prompt_ms = elapsed_ms;
  } else {
    reply->token_ms = (elapsed_ms - reply->prompt_ms) / (double)(reply->id_count - 1);
  }

  pipit_stop_reason reason = reason_of_token(g, token);
  if (!reason && g->model->tokenizer) OP_TRY(reply_text_add(&g->text, token));
  if (!reason && reply->id_count == g->most_tokens) reason = PIPIT_STOP_MAX_TOKENS;
  if (!reason && reply->id_count == context_left(g)) reason = PIPIT_STOP_CONTEXT;
  if (reason && g->model->tokenizer) OP_TRY(reply_text_finish(&g->text));
  reply->stop_reason = g->text.stopped ? PIPIT_STOP_STRING : reason;
  return PIPIT_OK;
}

pipit_status pipit_generator_next(pipit_generator *generator, pipit_text *piece) {
  OP_REQUIRE(generator && piece,
             "pipit_generator_next needs a generator and a place for the piece");
  pipit_reply *reply = &generator->reply;
  *piece = (pipit_text){""};
  OP_REQUIRE(!reply->stop_reason, "no reply is under way; call pipit_generator_start first");
  pipit_status status = advance(generator);
  span text = reply_text_so_far(&generator->text);
  *piece = (pipit_text){text.data + reply->text.length, text.size - reply->text.length};
  reply->text = (pipit_text){text.data, text.size};
  const pipit_request *request = &generator->request;
  if (status == PIPIT_OK && piece->length && request->on_text) {
    status = request->on_text(request->on_text_context, *piece);
    if (status != PIPIT_OK) op_message_set("the on_text function ended the reply");
  }
  if (status != PIPIT_OK) reply->stop_reason = PIPIT_STOP_CANCELLED;
  return status;
}

pipit_status pipit_generator_run(pipit_generator *generator, const pipit_request *request,
                                 const pipit_reply **reply) {
  OP_TRY(pipit_generator_start(generator, request, reply));
  for (pipit_text piece; !(*reply)->stop_reason;) OP_TRY(pipit_generator_next(generator, &piece));
  return PIPIT_OK;
}

void pipit_generator_cancel(pipit_generator *generator) {
  if (!generator) return;
  atomic_store(&generator->cancelled, true);
  pipit_runner_cancel(sequence_runner(generator->sequence));
}
