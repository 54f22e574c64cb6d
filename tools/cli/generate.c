// pipit generate: one reply to a prompt, or a chat at a terminal.
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/cli/commands.h"
#include "tools/cli/generator.h"
#include "tools/cli/texts.h"

typedef struct conversation {
  const options *given;
  pipit_generator *generator;
  bool uses_template;
  pipit_sampling sampling;
  pipit_text *stops;
  pipit_message *messages;  // it owns their contents
  size_t message_count;
  const pipit_reply *reply;
} conversation;

static _Atomic(pipit_generator *) replying;
static volatile sig_atomic_t interrupted;

static void interrupt(int number) {
  interrupted = true;
  pipit_generator_cancel(replying);  // NOLINT(bugprone-signal-handler,cert-sig30-c): it is safe
}

// A file or a pipe gets the text as it is. A terminal gets no control characters but LF and tab.
static pipit_status print_piece(void *context, pipit_text piece) {
  bool escapes = isatty(STDOUT_FILENO);
  for (const char *at = piece.data, *end = at + piece.length; at < end;) {
    const char *plain = at;
    while (escapes && plain < end && *plain != '\n' && *plain != '\t') plain++;
    char *escaped = text_for_terminal(at, (size_t)(plain - at));
    fputs(escaped, stdout);
    free(escaped);
    if (plain < end) putchar(*plain++);
    at = plain;
  }
  return print_flush();
}

static pipit_status show_progress(void *context, size_t done, size_t total) {
  print_progress(done, total);
  return PIPIT_OK;
}

static void add_message(conversation *c, const char *role, pipit_text content) {
  char *copy = memcpy(must_have(malloc(content.length + 1)), content.data, content.length);
  c->messages = must_have(reallocarray(c->messages, c->message_count + 1, sizeof *c->messages));
  c->messages[c->message_count++] = (pipit_message){role, {copy, content.length}};
}

static void drop_message(conversation *c) {
  free((char *)c->messages[--c->message_count].content.data);
}

// The first Ctrl-C ends the reply, and a second one the program.
static pipit_status run_until_interrupted(conversation *c, const pipit_request *request) {
  struct sigaction usual, cancel = {.sa_handler = interrupt, .sa_flags = SA_RESETHAND | SA_RESTART};
  replying = c->generator;
  interrupted = false;
  sigaction(SIGINT, NULL, &usual);
  if (usual.sa_handler != SIG_IGN) sigaction(SIGINT, &cancel, NULL);
  pipit_status status = pipit_generator_run(c->generator, request, &c->reply);
  sigaction(SIGINT, &usual, NULL);
  print_progress(0, 0);
  if (ferror(stdout)) return print_flush();
  return status == PIPIT_CANCELLED && interrupted ? PIPIT_OK : status;
}

static pipit_status answer(conversation *c, pipit_text prompt) {
  const options *given = c->given;
  pipit_request request = {sizeof request,
                           .sampling = &c->sampling,
                           .max_tokens = (size_t)given->max_tokens,
                           .stops = c->stops,
                           .stop_count = given->stops.count,
                           .on_text = given->json ? NULL : print_piece,
                           .progress = show_progress};
  if (c->uses_template) {
    add_message(c, "user", prompt);
    request.messages = c->messages;
    request.message_count = c->message_count;
  } else {
    request.text = prompt;
  }
  pipit_status status = run_until_interrupted(c, &request);
  pipit_text text = c->reply->text;
  if (!given->json && (text.length ? text.data[text.length - 1] != '\n' : status == PIPIT_OK)) {
    putchar('\n');
  }
  if (c->uses_template && status == PIPIT_OK && c->reply->id_count) {
    add_message(c, "assistant", text);
  } else if (c->uses_template) {
    drop_message(c);
  }
  return status;
}

static void tell_of_limit(const conversation *c) {
  if (c->reply->stop_reason == PIPIT_STOP_CONTEXT) {
    notice("the reply stopped because the context of %zu tokens is full",
           pipit_generator_info(c->generator)->context);
  }
  if (c->reply->stop_reason == PIPIT_STOP_MAX_TOKENS && !c->given->max_tokens) {
    notice("the reply stopped at the limit in generation_config.json; --max-tokens sets another");
  }
}

// A turn that fails, as one that is too long does, is left out of the chat.
static pipit_status chat(conversation *c) {
  notice("%s on %s. Ctrl-C stops a reply, and Ctrl-D ends",
         c->uses_template ? "chatting" : "continuing each line",
         pipit_generator_info(c->generator)->device_name);
  char *line = NULL;
  size_t room = 0;
  pipit_status status = PIPIT_OK;
  for (ssize_t size;
       !ferror(stdout) && fputs("> ", stderr) >= 0 && (size = getline(&line, &room, stdin)) >= 0;) {
    pipit_text prompt = {line, (size_t)size - (line[size - 1] == '\n')};
    if (!prompt.length) continue;
    status = answer(c, prompt);
    if (status != PIPIT_OK) complain("%s", pipit_last_error());
    tell_of_limit(c);
  }
  fputc('\n', stderr);
  free(line);
  return status == PIPIT_OK ? PIPIT_OK : COMMAND_FAILED_AS_PRINTED();
}

static json_t *json_ids(const int32_t *ids, size_t count) {
  json_t *list = json_array();
  for (size_t i = 0; i < count; i++) json_array_append_new(list, json_integer(ids[i]));
  return list;
}

static pipit_status answer_once(conversation *c, pipit_text prompt, json_t *report) {
  static const char *const reasons[] = {"",           "stop_token", "stop_string",
                                        "max_tokens", "context",    "cancelled"};
  OP_TRY(answer(c, prompt));
  const pipit_reply *r = c->reply;
  json_object_update_new(
      report, json_pack("{ss% so ss sf sf so}", "text", r->text.data, r->text.length, "ids",
                        json_ids(r->ids, r->id_count), "stop_reason", reasons[r->stop_reason],
                        "prompt_ms", r->prompt_ms, "token_ms", r->token_ms, "prompt_ids",
                        json_ids(r->prompt_ids, r->prompt_count)));
  if (interrupted) {  // a shell's loop ends only if the program dies of the signal
    if (c->given->json) print_report(report);
    fflush(stdout);
    raise(SIGINT);
  }
  tell_of_limit(c);
  notice(
      "%zu token%s on %s: %.1f ms for the prompt of %zu, planning included, and then %.2f ms each",
      r->id_count, plural(r->id_count), pipit_generator_info(c->generator)->device_name,
      r->prompt_ms, r->prompt_count, r->token_ms);
  return PIPIT_OK;
}

static void choose_sampling(conversation *c) {
  const options *given = c->given;
  pipit_sampling *s = &c->sampling;
  *s = *pipit_generator_info(c->generator)->sampling;
  bool has_top_k = options_has(given, "--top-k"), has_top_p = options_has(given, "--top-p");
  if (has_top_k) s->top_k = (size_t)given->top_k;
  if (has_top_p) s->top_p = given->top_p;
  if ((has_top_k || has_top_p) && s->temperature == 0) s->temperature = 1;
  if (options_has(given, "--temperature")) s->temperature = given->temperature;
  const char *const of_sampling[] = {"--top-k", "--top-p", "--seed"};
  for (int i = 0; s->temperature == 0 && i < OP_COUNT(of_sampling); i++) {
    if (!options_has(given, of_sampling[i])) continue;
    notice("%s has no effect while the choice is greedy; give a --temperature above 0",
           of_sampling[i]);
  }
}

// `prompt.data` is NULL for a chat.
static pipit_status converse(conversation *c, const char *path, pipit_text prompt, json_t *report) {
  const options *given = c->given;
  OP_TRY(generator_open(given, path, (size_t)given->context, report, &c->generator));
  choose_sampling(c);
  c->stops = must_have(calloc(given->stops.count + 1, sizeof *c->stops));
  for (size_t i = 0; i < given->stops.count; i++)
    c->stops[i] = pipit_text_of(given->stops.items[i]);
  c->uses_template = !given->raw && pipit_generator_info(c->generator)->has_chat_template;
  if (given->system && c->uses_template) {
    add_message(c, "system", pipit_text_of(given->system));
  } else if (given->system) {
    notice("--system has no effect %s", given->raw ? "with --raw" : "without a chat template");
  }
  return prompt.data ? answer_once(c, prompt, report) : chat(c);
}

// A file's lines may end in CRLF, and the end of its last line is no part of the prompt.
static pipit_status read_standard_input(bytes *content, pipit_text *prompt) {
  if (isatty(STDIN_FILENO)) notice("type the prompt, and end with Ctrl-D");
  char *data = NULL;
  ssize_t count = getdelim(&data, &(size_t){0}, '\0', stdin);
  *content = (bytes){(uint8_t *)data, count < 0 ? 0 : (size_t)count};
  if (count < 0 && !feof(stdin)) return OP_FAIL(PIPIT_IO_ERROR, "cannot read standard input: %m");
  OP_REQUIRE(count > 0, "standard input holds no prompt");
  bytes text;
  OP_TRY_IN(file_text(*content, &text), "standard input");
  size_t size = 0;
  for (size_t i = 0; i < text.size; i++) {
    bool is_crlf = text.data[i] == '\r' && i + 1 < text.size && text.data[i + 1] == '\n';
    if (!is_crlf) text.data[size++] = text.data[i];
  }
  *prompt = (pipit_text){(const char *)text.data, size - (size && text.data[size - 1] == '\n')};
  OP_REQUIRE(prompt->length, "standard input holds no prompt");
  return text_check(*prompt, "standard input");
}

// Bad input should not cost a download.
static pipit_status read_prompt(const options *given, bytes *content, pipit_text *prompt) {
  if (given->system) OP_TRY(text_check(pipit_text_of(given->system), "--system"));
  for (size_t i = 0; i < given->stops.count; i++) {
    OP_TRY(text_check(pipit_text_of(given->stops.items[i]), "--stop"));
  }
  if (given->texts.count) {
    *prompt = pipit_text_of(given->texts.items[0]);
    return text_check(*prompt, "the prompt");
  }
  return isatty(STDIN_FILENO) && !given->json ? PIPIT_OK : read_standard_input(content, prompt);
}

pipit_status command_generate(const options *given, json_t *report) {
  conversation c = {given};
  bytes content = {0};
  pipit_text prompt = {0};
  char *path = NULL;
  pipit_status status = read_prompt(given, &content, &prompt);
  if (status == PIPIT_OK) status = generator_find(given, HUB_GENERATOR, &path);
  if (status == PIPIT_OK) status = converse(&c, path, prompt, report);
  pipit_generator_destroy(c.generator);
  while (c.message_count) drop_message(&c);
  free(c.messages);
  free(c.stops);
  free(path);
  free(content.data);
  return status;
}
