// Usage: driver < REQUESTS
// Reads one JSON request a line, and answers each with a line.
//   {"template", "messages"} gives the prompt's "text", and its "quoted" stretches.
//   {"folder", "messages"} gives its "text" and its "ids".
//   {"folder", "before", "ids", "stops"} gives a reply's "pieces", and whether it "stopped".
// A failure gives "error" and "status".
#include <stdio.h>
#include <stdlib.h>

#include "tools/text/chat.h"
#include "tools/text/reply_text.h"

#define MOST_ITEMS 4096

typedef struct work {
  chat_template chat;
  tokenizer *tokenizer;
  jinja_output prompt;
  tokenizer_output encoded;
  reply_text reply;
} work;

static span text_of(const json_t *string) {
  return (span){json_string_value(string), json_string_length(string)};
}

static pipit_status render(work *w, const json_t *request, json_t *answer) {
  static pipit_message messages[MOST_ITEMS];
  const json_t *list = json_object_get(request, "messages"), *item;
  size_t count;
  json_array_foreach(list, count, item) {
    span content = text_of(json_object_get(item, "content"));
    messages[count] =
        (pipit_message){text_of(json_object_get(item, "role")).data, {content.data, content.size}};
  }
  OP_TRY(chat_render(&w->chat, messages, count, &w->prompt));
  json_t *quoted = json_array(), *ids = json_array();
  json_object_update_new(answer, json_pack("{ss% so so}", "text", w->prompt.text, w->prompt.size,
                                           "quoted", quoted, "ids", ids));
  for (const size_t *at = w->prompt.quoted; w->prompt.quoted_count--; at += 2) {
    json_array_append_new(quoted, json_stringn(w->prompt.text + at[0], at[1] - at[0]));
  }
  if (w->tokenizer) OP_TRY(chat_encode(&w->chat, w->tokenizer, messages, count, &w->encoded));
  for (size_t i = 0; i < w->encoded.count; i++) {
    json_array_append_new(ids, json_integer(w->encoded.ids[i]));
  }
  return PIPIT_OK;
}

static pipit_status stream(work *w, const json_t *request, json_t *answer) {
  static int32_t before[MOST_ITEMS];
  const json_t *item, *ids = json_object_get(request, "ids");
  size_t i, given = 0;
  json_array_foreach(json_object_get(request, "before"), i, item) {
    before[i] = (int32_t)json_integer_value(item);
  }
  OP_TRY(reply_text_start(&w->reply, w->tokenizer, before, i));
  json_array_foreach(json_object_get(request, "stops"), i, item) {
    OP_TRY(reply_text_add_stop(&w->reply, text_of(item)));
  }
  json_t *pieces = json_array();
  json_object_set_new(answer, "pieces", pieces);
  for (i = 0; i <= json_array_size(ids) && !w->reply.stopped; i++) {
    item = json_array_get(ids, i);
    OP_TRY(item ? reply_text_add(&w->reply, (int32_t)json_integer_value(item))
                : reply_text_finish(&w->reply));
    span piece = span_from(reply_text_so_far(&w->reply), given);
    given += piece.size;
    OP_REQUIRE(json_array_append_new(pieces, json_stringn(piece.data, piece.size)) == 0,
               "piece %zu is not UTF-8", i);
  }
  json_object_set_new(answer, "stopped", json_boolean(w->reply.stopped));
  return PIPIT_OK;
}

static pipit_status serve(work *w, const json_t *request, json_t *answer) {
  const char *folder = json_string_value(json_object_get(request, "folder"));
  if (folder) {
    OP_TRY(tokenizer_load(folder, &w->tokenizer));
    OP_TRY(chat_load(folder, &w->chat));
  } else {
    w->chat.source = json_incref(json_object_get(request, "template"));
    w->chat.special_tokens = json_pack("{ss ss}", "bos_token", "<s>", "eos_token", "</s>");
  }
  return (json_object_get(request, "messages") ? render : stream)(w, request, answer);
}

int main(void) {
  char *line = NULL;
  for (size_t room = 0; getline(&line, &room, stdin) > 0;) {
    json_t *request = json_loads(line, JSON_ALLOW_NUL, NULL), *answer = json_object();
    work w = {0};
    pipit_status status = serve(&w, request, answer);
    if (status != PIPIT_OK) {
      json_object_update_new(answer,
                             json_pack("{ss si}", "error", pipit_last_error(), "status", status));
    }
    json_dumpf(answer, stdout, JSON_ENSURE_ASCII);
    putchar('\n');
    chat_free(&w.chat);
    tokenizer_destroy(w.tokenizer);
    jinja_output_free(&w.prompt);
    tokenizer_output_free(&w.encoded);
    reply_text_free(&w.reply);
    json_decref(request);
    json_decref(answer);
  }
  free(line);
  return 0;
}
