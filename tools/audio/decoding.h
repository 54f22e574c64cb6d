// From a window that has been encoded to its tokens.
#ifndef TOOLS_AUDIO_DECODING_H
#define TOOLS_AUDIO_DECODING_H

#include "tools/audio/networks.h"
#include "tools/audio/rules.h"

typedef struct decoding {
  // Set by the caller. The arrays have room for the context.
  int32_t *tokens;
  int32_t *timestamps;               // the likeliest in each token's place
  const whisper_language *language;  // NULL detects it, if the model knows several
  bool translates;

  size_t count;   // of the tokens, without the prompt and the end
  size_t chosen;  // with the end, and with those that were dropped
  double no_speech_probability;
  bool is_guess;  // the model heard no speech, and is unsure of its words
  bool looped;    // it repeated itself, so the tokens end where it first did
} decoding;

PIPIT_MUST_USE pipit_status decode_window(networks *n, const whisper_rules *rules, decoding *d);

#endif  // TOOLS_AUDIO_DECODING_H
