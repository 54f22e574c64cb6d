// Whisper's greedy choice of a token. A segment is a timestamp, words and a later timestamp.
#ifndef TOOLS_AUDIO_CHOICE_H
#define TOOLS_AUDIO_CHOICE_H

#include "tools/audio/rules.h"

typedef struct choice {
  int32_t token;      // -1 if none has a finite score
  int32_t timestamp;  // the likeliest that could have come instead, or -1
  double log_probability;
} choice;

// Chooses what follows a window's `count` tokens so far, and overwrites the logits. Only with
// `weighs` does the result have its probability.
choice choose_token(const whisper_rules *rules, const int32_t *tokens, size_t count, float *logits,
                    bool weighs);
// These two read the logits that follow the start token.
const whisper_language *choose_language(const whisper_rules *rules, const float *logits);
double probability_of_no_speech(const whisper_rules *rules, const float *logits);

#endif  // TOOLS_AUDIO_CHOICE_H
