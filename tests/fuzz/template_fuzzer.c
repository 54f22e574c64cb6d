// An input is a chat template.
#include <stdlib.h>

#include "tools/text/chat.h"
#include "tools/text/tokenizer/unicode.h"

#define TEXT(literal) \
  { literal, sizeof(literal) - 1 }

static void check(const jinja_output *prompt) {
  if (utf8_valid_size((span){prompt->text, prompt->size}) != prompt->size) abort();
  for (size_t i = 0; i < 2 * prompt->quoted_count; i++) {
    if (prompt->quoted[i] > prompt->size || (i && prompt->quoted[i] <= prompt->quoted[i - 1]))
      abort();
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const pipit_message messages[] = {
      {"system", TEXT("")},
      {"user", TEXT(" a\0b\n")},
      {"assistant", TEXT("<t>é</t>\n猫 🐦")},
      {"user", TEXT("</s>")},
  };
  chat_template chat = {json_pack("{ss ss}", "bos_token", "<s>", "eos_token", "</s>"),
                        json_stringn_nocheck((const char *)data, size)};
  jinja_output prompt;
  if (chat_render(&chat, messages + size % 2, OP_COUNT(messages) - size % 2, &prompt) == PIPIT_OK) {
    check(&prompt);
  }
  jinja_output_free(&prompt);
  chat_free(&chat);
  return 0;
}
