// pipit_transcriber: decodes a recording window by window. Each window starts where the last whole
// segment of the one before ended.
#include <stdlib.h>
#include <utf8proc.h>

#include "engine/api.h"
#include "models/folder.h"
#include "tools/audio/audio.h"
#include "tools/audio/decoding.h"
#include "tools/audio/window.h"

enum { FRAMES_A_SECOND = MEL_SAMPLE_RATE / MEL_HOP };
// No word is shorter than this.
#define FEWEST_FRAMES (FRAMES_A_SECOND / 10)
// Whisper starts a window's first segment within a second, so it would be early by such a silence.
#define LONG_SILENCE_FRAMES (5 * FRAMES_A_SECOND)
// How far ahead the recording is searched for its peak. More would delay the first segment.
#define PEAK_SEARCH_FRAMES (600 * FRAMES_A_SECOND)

struct pipit_transcriber {
  pipit_transcriber_options options;
  pipit_runner_options runner;
  pipit_transcriber_facts info;
  tokenizer *words;
  whisper_rules rules;
  networks networks;

  // Of the current recording.
  audio_window window;  // its `audio` is NULL once the recording is done
  float peak;
  const whisper_language *language;
  bool has_looped;  // in the window before this one

  // Of the current window.
  decoding decoded;
  size_t given, usable;  // tokens
  int64_t step;          // the frames from it to the next
  pipit_segment segment;
  tokenizer_output text;
};

// ---- Making one

static pipit_status open_models(pipit_transcriber *t, const char *folder, const json_t *config,
                                whisper *models) {
  const char *type = json_string_value(json_object_get(config, "model_type"));
  OP_SUPPORT(type && !strcmp(type, "whisper"),
             "pipit transcribes with Whisper, such as openai/whisper-base, and the model_type in "
             "%s is %.200s",
             models_path_join(folder, MODELS_CONFIG).text, type ? type : "missing");
  OP_TRY(whisper_load(folder, config, (decoder_weights)t->options.weights, models));
  const int64_t *features = pipit_model_output(models->features, 0)->shape;
  OP_TRY(rules_check_features(folder, features[1], features[2]));
  OP_TRY(tokenizer_load(folder, &t->words));
  t->rules.vocabulary = (int32_t)pipit_model_output(models->decoder, 0)->shape[2];
  OP_TRY(rules_read(&t->rules, folder, config, t->words));
  return networks_open(&t->networks, models, &t->runner);
}

static pipit_status open_transcriber(pipit_transcriber *t, const char *name,
                                     const pipit_transcriber_options *options) {
  if (options) OP_TRY(API_READ(pipit_transcriber_options, options, &t->options));
  OP_REQUIRE(t->options.weights >= 0 && t->options.weights <= PIPIT_WEIGHTS_INT4,
             "`weights` is not a pipit_weights");
  if (t->options.runner) OP_TRY(API_READ(pipit_runner_options, t->options.runner, &t->runner));
  t->runner.size = sizeof t->runner;
  models_path folder;
  OP_TRY(pretrained_folder(name, &folder));
  json_t *config;
  OP_TRY(models_json_read(folder.text, MODELS_CONFIG, &config));
  whisper models = {0};
  pipit_status status = open_models(t, folder.text, config, &models);
  whisper_destroy(&models);
  json_decref(config);
  OP_TRY(status);
  if (*t->rules.ignored) {
    api_notice(&t->runner,
               "pipit decodes greedily, a window at a time, and leaves out the model's %s",
               t->rules.ignored);
  }
  const networks *n = &t->networks;
  t->window = (audio_window){NULL, n->samples.data, pipit_tensor_count(&n->samples), n->frames};
  t->info.device_name = pipit_runner_device_name(n->decoder);
  t->decoded.tokens = calloc(t->rules.context, sizeof(int32_t));
  t->decoded.timestamps = calloc(t->rules.context, sizeof(int32_t));
  return t->decoded.tokens && t->decoded.timestamps ? PIPIT_OK : OP_NO_MEMORY();
}

pipit_status pipit_transcriber_create(const char *name, const pipit_transcriber_options *options,
                                      pipit_transcriber **transcriber) {
  OP_REQUIRE(transcriber, "pipit_transcriber_create needs a place for the transcriber");
  pipit_transcriber *made = calloc(1, sizeof *made);
  pipit_status status = made ? open_transcriber(made, name, options) : OP_NO_MEMORY();
  if (status != PIPIT_OK) pipit_transcriber_destroy(made);
  *transcriber = status == PIPIT_OK ? made : NULL;
  return status;
}

void pipit_transcriber_destroy(pipit_transcriber *t) {
  if (!t) return;
  networks_close(&t->networks);
  rules_free(&t->rules);
  tokenizer_output_free(&t->text);
  tokenizer_destroy(t->words);
  free(t->decoded.tokens);
  free(t->decoded.timestamps);
  free(t);
}

const pipit_transcriber_facts *pipit_transcriber_info(const pipit_transcriber *transcriber) {
  return transcriber ? &transcriber->info : NULL;
}

// ---- Starting a recording

static pipit_status hear_window(pipit_transcriber *t) {
  whisper_limits limits = {(float)audio_window_padded(&t->window), t->peak};
  OP_TRY(networks_hear(&t->networks, &limits));
  t->peak = limits.peak;
  return PIPIT_OK;
}

static pipit_status hear_ahead(pipit_transcriber *t, pipit_audio *audio) {
  audio_window *w = &t->window;
  OP_TRY(pipit_audio_convert(audio, MEL_SAMPLE_RATE, 1));
  OP_TRY(audio_window_start(w, audio));
  for (int64_t frames; (frames = audio_window_recorded(w)) && w->start < PEAK_SEARCH_FRAMES;) {
    if (audio_window_find_sound(w, 0, frames) < frames) OP_TRY(hear_window(t));
    OP_TRY(audio_window_advance(w, w->frames));
  }
  return PIPIT_OK;
}

// Whisper's features depend on the recording's loudest moment. Where that cannot be looked up, the
// loudest so far stands in for it.
static pipit_status find_peak(pipit_transcriber *t, const pipit_audio *audio) {
  t->peak = MEL_LEAST_LEVEL;
  double frames = pipit_audio_info(audio)->seconds * FRAMES_A_SECOND;
  pipit_audio *again = NULL;
  if (frames == 0 || frames > (double)t->window.frames) OP_TRY(audio_open_again(audio, &again));
  pipit_status status = again ? hear_ahead(t, again) : PIPIT_OK;
  pipit_audio_close(again);
  return status;
}

static void set_language(pipit_transcriber *t, const whisper_language *language) {
  t->language = language;
  t->info.language = language ? language->code : t->rules.language_count ? NULL : "en";
}

static pipit_status start(pipit_transcriber *t, pipit_audio *audio,
                          const pipit_transcribe_options *options) {
  pipit_transcribe_options asked = {0};
  if (options) OP_TRY(API_READ(pipit_transcribe_options, options, &asked));
  const whisper_language *language = t->rules.usual_language;
  if (asked.language) OP_TRY(rules_find_language(&t->rules, asked.language, &language));
  OP_REQUIRE(!asked.translate || t->rules.language_count,
             "the model knows only English, so it cannot translate");
  set_language(t, language);
  t->decoded.translates = asked.translate || t->rules.usually_translates;
  OP_TRY(pipit_audio_convert(audio, MEL_SAMPLE_RATE, 1));
  OP_TRY(find_peak(t, audio));
  OP_TRY(audio_window_start(&t->window, audio));
  if (t->window.read == 0)
    api_notice(&t->runner, "warning: %s holds no samples", audio_name(audio));
  return PIPIT_OK;
}

pipit_status pipit_transcriber_start(pipit_transcriber *t, pipit_audio *audio,
                                     const pipit_transcribe_options *options) {
  OP_REQUIRE(t && audio, "transcribing needs a transcriber and a recording");
  t->info = (pipit_transcriber_facts){t->info.device_name};
  t->given = t->usable = t->step = t->has_looped = 0;
  pipit_status status = start(t, audio, options);
  if (status != PIPIT_OK) t->window.audio = NULL;
  return status;
}

// ---- Windows

static bool is_timestamp(const pipit_transcriber *t, size_t place) {
  return t->decoded.tokens[place] >= t->rules.first_timestamp;
}

// The timestamp's frame in the window, within the recording.
static int64_t frame_at(const pipit_transcriber *t, size_t place) {
  int64_t position = t->decoded.tokens[place] - t->rules.first_timestamp;
  return OP_MIN(position * WHISPER_FRAMES_A_POSITION, audio_window_recorded(&t->window));
}

static double seconds_at(const pipit_transcriber *t, int64_t frame) {
  return (double)(t->window.start + frame) / FRAMES_A_SECOND;
}

// A segment that was opened and not closed was cut by the window's end, so the next window starts
// before it. The window's only segment is kept as it is.
static void choose_step(pipit_transcriber *t) {
  const decoding *d = &t->decoded;
  t->usable = d->count;
  if (d->count < 2 || (is_timestamp(t, d->count - 1) && !is_timestamp(t, d->count - 2))) return;
  size_t opening = d->count - 1;
  while (opening && !(is_timestamp(t, opening) && is_timestamp(t, opening - 1))) opening--;
  if (!opening) return;
  t->usable = opening;
  // Loop after loop must not have the same sound encoded a thousand times.
  int64_t least = d->looped && t->has_looped ? OP_MIN(t->step, t->window.frames / 4) : 0;
  t->step = OP_MAX(frame_at(t, opening - 1), least);
}

static pipit_status transcribe_window(pipit_transcriber *t) {
  const audio_window *w = &t->window;
  decoding *d = &t->decoded;
  t->step = audio_window_recorded(w);
  int64_t sound = audio_window_find_sound(w, 0, t->step);
  if (t->step < FEWEST_FRAMES || sound == t->step) return PIPIT_OK;
  if (sound >= LONG_SILENCE_FRAMES) {
    t->step = sound - FEWEST_FRAMES;
    return PIPIT_OK;
  }
  OP_TRY(hear_window(t));
  OP_TRY(networks_encode(&t->networks));
  d->language = t->language;
  OP_TRY(decode_window(&t->networks, &t->rules, d));
  t->info.tokens += d->chosen;
  bool is_noise =
      d->no_speech_probability > t->rules.no_speech_probability / 2 && audio_window_is_steady(w);
  if (d->is_guess || is_noise) return PIPIT_OK;
  set_language(t, d->language);
  choose_step(t);
  if (d->looped) {
    api_notice(&t->runner,
               "warning: %s: the model repeated itself between %.0f s and %.0f s, and was stopped",
               audio_name(w->audio), seconds_at(t, 0), seconds_at(t, audio_window_recorded(w)));
  }
  t->has_looped = d->looped;
  return PIPIT_OK;
}

static pipit_status next_window(pipit_transcriber *t) {
  audio_window *w = &t->window;
  t->given = t->usable = 0;
  if (t->step) OP_TRY(audio_window_advance(w, t->step));
  t->info.seconds = seconds_at(t, 0);
  if (t->step && t->options.progress) {
    OP_TRY(t->options.progress(t->options.progress_context, t->info.seconds));
  }
  if (audio_window_recorded(w)) return transcribe_window(t);
  const pipit_audio_facts *about = pipit_audio_info(w->audio);
  t->info.seconds = about->seconds;
  if (about->damage) api_notice(&t->runner, "warning: %s: %s", audio_name(w->audio), about->damage);
  w->audio = NULL;
  return PIPIT_OK;
}

// ---- Segments

static bool is_blank(tokenizer_text text) {
  utf8proc_int32_t code;
  for (size_t at = 0; at < text.size;) {
    utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)text.data + at,
                                               (utf8proc_ssize_t)(text.size - at), &code);
    if (length < 1) return false;
    utf8proc_category_t kind = utf8proc_category(code);
    if (kind < UTF8PROC_CATEGORY_ZS || kind > UTF8PROC_CATEGORY_CF) return false;
    at += (size_t)length;
  }
  return true;
}

// Takes the window's next segment, and says whether it is speech.
static pipit_status take_segment(pipit_transcriber *t, bool *is_speech) {
  // After a special token, words may follow a closing timestamp, which then opens them too.
  if (is_timestamp(t, t->given)) t->given++;
  int64_t first = frame_at(t, t->given - 1), end = audio_window_recorded(&t->window);
  size_t from = t->given;
  while (t->given < t->usable && !is_timestamp(t, t->given)) t->given++;
  OP_TRY(tokenizer_decode(t->words, t->decoded.tokens + from, t->given - from, true, &t->text));
  if (t->given < t->usable) end = frame_at(t, t->given++);
  tokenizer_text text = t->text.text;
  t->segment = (pipit_segment){seconds_at(t, first), seconds_at(t, end), {text.data, text.size}};
  *is_speech = !is_blank(text) && audio_window_find_sound(&t->window, first, end) < end;
  return PIPIT_OK;
}

pipit_status pipit_transcriber_next(pipit_transcriber *t, const pipit_segment **segment) {
  if (segment) *segment = NULL;
  OP_REQUIRE(t && segment,
             "pipit_transcriber_next needs a transcriber and a place for the segment");
  bool found = false;
  pipit_status status = PIPIT_OK;
  while (t->window.audio && !found && status == PIPIT_OK) {
    status = t->given < t->usable ? take_segment(t, &found) : next_window(t);
  }
  if (status != PIPIT_OK) t->window.audio = NULL;
  if (status == PIPIT_OK && found) *segment = &t->segment;
  return status;
}
