#include "tools/audio/choice.h"

#include <math.h>

// Scores this far below the best add nothing to a sum of probabilities.
#define NEGLIGIBLE 24

// The tokens from `first` to before `end`.
typedef struct range {
  int32_t first, end;
} range;

// The first of the highest scores, or -1 if none is above minus infinity.
static int32_t best_in(const float *logits, range among) {
  enum { BLOCK = 64 };
  int32_t best = -1;
  float highest = -INFINITY;
  for (int32_t first = among.first; first < among.end; first += BLOCK) {
    int32_t end = OP_MIN(first + BLOCK, among.end), has_higher = 0;
    // This loop is in vectors, and few blocks need the next.
    for (int32_t i = first; i < end; i++) has_higher |= logits[i] > highest;
    for (int32_t i = first; has_higher && i < end; i++) {
      if (logits[i] > highest) highest = logits[best = i];
    }
  }
  return best;
}

static float score_of(const float *logits, int32_t token) {
  return token < 0 ? -INFINITY : logits[token];
}

// The logarithm of the sum of the scores' exponentials.
static double total_of(const float *logits, range among, float highest) {
  double sum = 0;
  for (int32_t i = among.first; i < among.end; i++) {
    if (logits[i] > highest - NEGLIGIBLE) sum += expf(logits[i] - highest);
  }
  return highest + log(sum);
}

static void suppress(float *logits, token_list tokens) {
  for (size_t i = 0; i < tokens.count; i++) logits[tokens.ids[i]] = -INFINITY;
}

// Which words and special tokens may come next, and which timestamps.
static void find_allowed(const whisper_rules *rules, const int32_t *tokens, size_t count,
                         range *words, range *times) {
  int32_t zero = rules->first_timestamp;
  *words = (range){0, count ? rules->no_timestamps : 0};
  *times = (range){zero, count ? rules->vocabulary : rules->latest_first_timestamp + 1};
  size_t after = count;  // the latest timestamp
  while (after && tokens[after - 1] < zero) after--;
  if (!after) return;
  bool has_opened = after == count && (count == 1 || tokens[count - 2] >= zero);
  bool has_closed = after == count && !has_opened;
  times->first = has_opened ? times->end : tokens[after - 1] + !has_closed;
  if (has_closed) words->first = rules->end;
}

choice choose_token(const whisper_rules *rules, const int32_t *tokens, size_t count, float *logits,
                    bool weighs) {
  suppress(logits, rules->suppressed);
  if (count == 0) suppress(logits, rules->suppressed_first);
  range words, times;
  find_allowed(rules, tokens, count, &words, &times);
  int32_t word = best_in(logits, words), time = best_in(logits, times);
  float word_score = score_of(logits, word), time_score = score_of(logits, time);
  // Neighbouring timestamps share their probability, so they compete with the words together.
  bool may_be_time = time_score > word_score - NEGLIGIBLE;
  double time_total = may_be_time ? total_of(logits, times, time_score) : -INFINITY;
  if (!(word_score < INFINITY && time_score < INFINITY)) return (choice){-1};
  if (time_total > word_score) return (choice){time, time, time_score - time_total};
  if (!weighs) return (choice){word, time};
  double total =
      exp(total_of(logits, words, word_score) - word_score) + exp(time_total - word_score);
  return (choice){word, time, -log(total)};
}

const whisper_language *choose_language(const whisper_rules *rules, const float *logits) {
  const whisper_language *best = rules->languages;
  for (const whisper_language *next = best; next < rules->languages + rules->language_count;
       next++) {
    if (logits[next->token] > logits[best->token]) best = next;
  }
  return best;
}

double probability_of_no_speech(const whisper_rules *rules, const float *logits) {
  range all = {0, rules->vocabulary};
  float score = logits[rules->no_speech], highest = score_of(logits, best_in(logits, all));
  return exp(score - total_of(logits, all, highest));
}
