#include "tools/audio/decoding.h"

#include "tools/audio/choice.h"

// People repeat themselves too, but seldom so often and for so long.
#define LOOP_TURNS 5
#define LOOP_WORDS 48

static pipit_status feed_prompt(networks *n, const whisper_rules *rules, decoding *d,
                                int32_t *length) {
  OP_TRY(networks_step(n, (whisper_token){rules->start, 0}));
  *length = 1;
  d->no_speech_probability = probability_of_no_speech(rules, n->logits.data);
  if (!rules->language_count) return PIPIT_OK;
  if (!d->language) d->language = choose_language(rules, n->logits.data);
  OP_TRY(networks_step(n, (whisper_token){d->language->token, (*length)++}));
  int32_t task = d->translates ? rules->translate : rules->transcribe;
  return networks_step(n, (whisper_token){task, (*length)++});
}

// The place of the last word before `place`, or -1.
static int64_t word_before(const whisper_rules *rules, const decoding *d, int64_t place) {
  do place--;
  while (place >= 0 && d->tokens[place] >= rules->first_timestamp);
  return place;
}

// If the words end in a loop, gives the place at which its second turn starts; else 0.
static size_t find_loop(const whisper_rules *rules, const decoding *d) {
  int64_t last = word_before(rules, d, (int64_t)d->count), turn = word_before(rules, d, last);
  for (int64_t period = 1; turn >= 0; period++, turn = word_before(rules, d, turn)) {
    int64_t later = last, repeated = 0, second_turn = 0;
    for (int64_t earlier = turn; earlier >= 0 && d->tokens[earlier] == d->tokens[later];
         repeated++) {
      second_turn = later;
      earlier = word_before(rules, d, earlier);
      later = word_before(rules, d, later);
    }
    if (repeated + period >= OP_MAX(LOOP_TURNS * period, LOOP_WORDS)) return (size_t)second_turn;
  }
  return 0;
}

// Keeps the tokens before `place`, and closes their last segment where the model would have. A
// second timestamp says that more follows.
static void cut_loop(const whisper_rules *rules, decoding *d, size_t place) {
  d->looped = true;
  d->count = place;
  int32_t time = d->timestamps[place];
  if (d->tokens[place - 1] >= rules->first_timestamp || time < 0) return;
  d->tokens[d->count++] = time;
  d->tokens[d->count++] = time;
}

pipit_status decode_window(networks *n, const whisper_rules *rules, decoding *d) {
  *d = (decoding){d->tokens, d->timestamps, d->language, d->translates};
  int32_t position;
  OP_TRY(feed_prompt(n, rules, d, &position));
  bool doubtful = d->no_speech_probability > rules->no_speech_probability;
  size_t most = OP_MIN(rules->most_tokens, rules->context - (size_t)position);
  double log_probability = 0;
  for (;;) {
    choice next = choose_token(rules, d->tokens, d->count, n->logits.data, doubtful);
    OP_REQUIRE(next.token >= 0,
               "the model gives no token a finite score; its weights or its "
               "suppress_tokens are wrong, or it overflows at this precision");
    d->chosen++;
    log_probability += next.log_probability;
    if (next.token == rules->end) break;
    d->timestamps[d->count] = next.timestamp;
    d->tokens[d->count++] = next.token;
    size_t loop = find_loop(rules, d);
    if (loop) cut_loop(rules, d, loop);
    if (loop || d->count == most) break;
    OP_TRY(networks_step(n, (whisper_token){next.token, position++}));
  }
  d->is_guess = doubtful && log_probability / (double)d->chosen < rules->log_probability;
  return PIPIT_OK;
}
