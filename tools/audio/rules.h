// What a Whisper's folder says about decoding: its special tokens, languages and limits.
#ifndef TOOLS_AUDIO_RULES_H
#define TOOLS_AUDIO_RULES_H

#include "tools/text/pretrained.h"
#include "tools/text/tokenizer/tokenizer.h"

#define RULES_MOST_LANGUAGES 256

typedef struct whisper_language {
  char code[16];
  int32_t token;
} whisper_language;

typedef struct token_list {
  int32_t *ids;
  size_t count;
} token_list;

// The vocabulary has the words first, then `end` and the other special tokens, and then timestamps.
typedef struct whisper_rules {
  int32_t vocabulary, end, start, no_speech, no_timestamps, first_timestamp;
  int32_t transcribe, translate;  // only if there are languages
  whisper_language languages[RULES_MOST_LANGUAGES];
  int language_count;  // 0 if the model knows only English
  token_list suppressed, suppressed_first;
  int32_t latest_first_timestamp;
  size_t context, most_tokens;  // of a window; the second leaves out the prompt
  // A window holds no speech if the model says so with more than the first, and has less than the
  // second in its own words.
  double no_speech_probability, log_probability;
  const whisper_language *usual_language;  // NULL if it is to be detected
  bool usually_translates;
  char ignored[256];  // the keys that pipit does not implement, for a notice
} whisper_rules;

// `rules` has its vocabulary and is otherwise zero. Free it also after a failure.
PIPIT_MUST_USE pipit_status rules_read(whisper_rules *rules, const char *folder,
                                       const json_t *config, const tokenizer *words);
void rules_free(whisper_rules *rules);
// Fails unless preprocessor_config.json, if there is one, describes the features that pipit makes.
PIPIT_MUST_USE pipit_status rules_check_features(const char *folder, int64_t frames, int64_t bands);
// `*language` is NULL for English, if that is all that the model knows.
PIPIT_MUST_USE pipit_status rules_find_language(const whisper_rules *rules, const char *name,
                                                const whisper_language **language);

#endif  // TOOLS_AUDIO_RULES_H
