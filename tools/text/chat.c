#include "tools/text/chat.h"

#include "tools/text/tokenizer/unicode.h"
#include "tools/text/tokens.h"

// A token is a string, or an object with its flags.
static pipit_status take_special_tokens(const json_t *config, bool replace, json_t *tokens) {
  const char *key;
  const json_t *token;
  json_object_foreach((json_t *)config, key, token) {
    if (json_is_object(token)) token = json_object_get(token, "content");
    const char *ending = strrchr(key, '_');
    if (!ending || strcmp(ending, "_token") || !json_is_string(token)) continue;
    if (!replace && json_object_get(tokens, key)) continue;
    if (json_object_set(tokens, key, (json_t *)token) != 0) return OP_NO_MEMORY();
  }
  return PIPIT_OK;
}

static pipit_status read_special_tokens(const char *folder, const json_t *config, json_t *tokens) {
  OP_TRY(take_special_tokens(config, true, tokens));
  json_t *map;
  OP_TRY(models_json_read(folder, "special_tokens_map.json", &map));
  // In transformers the map wins, unless the config is of the newer kind.
  pipit_status status =
      take_special_tokens(map, !json_object_get(config, "added_tokens_decoder"), tokens);
  json_decref(map);
  return status;
}

static pipit_status read_template_file(chat_template *chat) {
  models_bytes file;
  OP_TRY(models_file_map(chat->file.text, &file));
  span source = {file.data, file.size}, byte_order_mark = SPAN("\uFEFF");
  if (span_starts_with(source, byte_order_mark)) source = span_from(source, byte_order_mark.size);
  bool is_text = utf8_valid_size(source) == source.size && !memchr(source.data, 0, source.size);
  if (is_text) chat->source = json_stringn(source.data, source.size);
  models_file_unmap(file);
  OP_REQUIRE(is_text, "%s is not UTF-8; save the file as UTF-8", chat->file.text);
  return chat->source ? PIPIT_OK : OP_NO_MEMORY();
}

// Several templates are a list of names and templates, or an object.
static pipit_status choose_template(json_t *given, chat_template *chat) {
  if (!setting_is_given(given)) return PIPIT_OK;
  json_t *chosen = json_is_object(given) ? json_object_get(given, "default") : given, *entry;
  size_t i;
  json_array_foreach(given, i, entry) {
    if (word_index(json_string_value(json_object_get(entry, "name")), WORDS("default")) == 0) {
      chosen = json_object_get(entry, "template");
    }
  }
  OP_REQUIRE(json_is_string(chosen),
             "%s: chat_template is not a string, and has none named 'default'", chat->file.text);
  if (json_string_length(chosen)) chat->source = json_incref(chosen);
  return PIPIT_OK;
}

pipit_status chat_load(const char *folder, chat_template *chat) {
  chat->special_tokens = json_object();
  if (!chat->special_tokens) return OP_NO_MEMORY();
  bool has_file = models_has_file(folder, CHAT_TEMPLATE_FILE);
  chat->file = models_path_join(folder, has_file ? CHAT_TEMPLATE_FILE : TOKENIZER_CONFIG);
  json_t *config;
  OP_TRY(models_json_read(folder, TOKENIZER_CONFIG, &config));
  pipit_status status = read_special_tokens(folder, config, chat->special_tokens);
  if (status == PIPIT_OK) {
    status = has_file ? read_template_file(chat)
                      : choose_template(json_object_get(config, "chat_template"), chat);
  }
  json_decref(config);
  return status;
}

void chat_free(chat_template *chat) {
  json_decref(chat->special_tokens);
  json_decref(chat->source);
}

static pipit_status add_message(const pipit_message *message, json_t *list) {
  pipit_text content = message->content, role = pipit_text_of(message->role);
  OP_REQUIRE(role.data && (content.data || !content.length), "its role or its content is NULL");
  OP_TRY_IN(utf8_check((span){role.data, role.length}), "its role");
  if (!content.length) content.data = "";
  OP_TRY(utf8_check((span){content.data, content.length}));
  json_t *item = json_pack("{ss ss%}", "role", role.data, "content", content.data, content.length);
  return json_array_append_new(list, item) == 0 ? PIPIT_OK : OP_NO_MEMORY();
}

static pipit_status render(const chat_template *chat, const pipit_message *messages, size_t count,
                           json_t *variables, jinja_output *prompt) {
  if (json_object_update(variables, chat->special_tokens) != 0) return OP_NO_MEMORY();
  for (size_t i = 0; i < count; i++) {
    OP_TRY_IN(add_message(&messages[i], json_object_get(variables, "messages")), "message %zu",
              i + 1);
  }
  OP_TRY_IN(jinja_render(json_string_value(chat->source), json_string_length(chat->source),
                         variables, "content", prompt),
            "the chat template in %s", chat->file.text);
  return PIPIT_OK;
}

pipit_status chat_render(const chat_template *chat, const pipit_message *messages, size_t count,
                         jinja_output *prompt) {
  *prompt = (jinja_output){0};
  OP_REQUIRE(chat->source, "the model has no chat template");
  json_t *variables =
      json_pack("{s[] sn sn sb}", "messages", "tools", "documents", "add_generation_prompt", true);
  pipit_status status = render(chat, messages, count, variables, prompt);
  json_decref(variables);
  return status;
}

pipit_status chat_encode(const chat_template *chat, const tokenizer *t,
                         const pipit_message *messages, size_t count, tokenizer_output *output) {
  jinja_output prompt;
  pipit_status status = chat_render(chat, messages, count, &prompt);
  // The template writes those special tokens that the model wants.
  tokenizer_options how = {.omit_special_tokens = true,
                           .quoted = {prompt.quoted, prompt.quoted_count}};
  if (status == PIPIT_OK) {
    status = tokenizer_encode(t, (span){prompt.text, prompt.size}, NULL, &how, output);
  }
  jinja_output_free(&prompt);
  return status;
}
