// pipit transcribe: each recording's text, printed or written as its segments become ready.
#include <stdlib.h>
#include <unistd.h>

#include "engine/timing.h"
#include "models/log_mel.h"
#include "tools/cli/commands.h"
#include "tools/cli/hub_name.h"
#include "tools/cli/idle_options.h"
#include "tools/cli/inputs.h"
#include "tools/cli/run_names.h"
#include "tools/cli/sources.h"

#define NOTICE_INTERVAL_MS 5000

typedef struct session {
  const options *given;
  char *model_path;
  text_list files, outputs;  // the second only with --output-dir
  bool several;              // whether the recordings are told apart by their names
  pipit_transcriber *transcriber;
  const pipit_transcriber_facts *info;
  json_t *runs;
  double seconds;  // of all recordings

  // Of the current recording.
  const char *path;
  pipit_audio *audio;
  double next_notice_ms;
} session;

static bool takes_several(const options *given) {
  return given->operands.count > 2 || is_folder(given->operands.items[1]);
}

pipit_status transcribe_check_usage(const options *given) {
  OP_REQUIRE(given->operands.count > 1, "transcribe takes MODEL FILE...");
  OP_REQUIRE(
      given->format == TRANSCRIPT_TEXT || given->output_dir || given->json || !takes_several(given),
      "subtitles of several recordings need a file each; add --output-dir DIR");
  return PIPIT_OK;
}

static void print_notice(void *context, const char *message) { notice("%s", message); }

static pipit_status show_progress(void *context, double seconds) {
  session *work = context;
  size_t done = (size_t)seconds, total = (size_t)pipit_audio_info(work->audio)->seconds;
  if (total && isatty(STDERR_FILENO)) {
    print_progress(done, total);
  } else if (clock_ms() >= work->next_notice_ms && (!total || done < total)) {
    work->next_notice_ms = clock_ms() + NOTICE_INTERVAL_MS;
    if (total) {
      notice("%s: %zu of %zu seconds are done", work->path, done, total);
    } else {
      notice("%s: %zu seconds are done", work->path, done);
    }
  }
  return PIPIT_OK;
}

static json_t *json_trimmed(pipit_text text) {
  text = transcript_trim(text);
  return json_stringn(text.data, text.length);
}

// Each of `stream`, `segments` and `joined` may be NULL.
static pipit_status take_segments(session *work, FILE *stream, json_t *segments, FILE *joined) {
  transcript_format format = work->given->format;
  if (stream) transcript_write_head(stream, format);
  work->next_notice_ms = clock_ms() + NOTICE_INTERVAL_MS;
  OP_TRY(show_progress(work, 0));
  for (size_t number = 1;; number++) {
    const pipit_segment *segment;
    OP_TRY(pipit_transcriber_next(work->transcriber, &segment));
    print_progress(0, 0);
    if (!segment && number == 1) notice("%s: heard no speech", work->path);
    if (!segment) return PIPIT_OK;
    if (stream == stdout && work->several) fputs("  ", stdout);
    if (stream) transcript_write(stream, format, number, segment);
    if (stream == stdout) OP_TRY(print_flush());
    if (joined) fwrite(segment->text.data, 1, segment->text.length, joined);
    if (!segments) continue;
    json_array_append_new(segments, json_pack("{sf sf so}", "start", segment->start, "end",
                                              segment->end, "text", json_trimmed(segment->text)));
  }
}

static pipit_status take_transcript(session *work, FILE *stream, json_t *run) {
  if (!work->given->json) return take_segments(work, stream, NULL, NULL);
  char *text = NULL;
  size_t length;
  FILE *joined = must_have(open_memstream(&text, &length));
  json_t *segments = json_array();
  pipit_status status = take_segments(work, stream, segments, joined);
  fclose(joined);
  json_object_update_new(
      run, json_pack("{so so sf so}", "text", json_trimmed((pipit_text){must_have(text), length}),
                     "language", json_text(work->info->language), "seconds", work->info->seconds,
                     "segments", segments));
  free(text);
  return status;
}

static pipit_status write_transcript(session *work, const char *path, json_t *run) {
  new_file file;
  pipit_status status = new_file_start(path, &file);
  if (status == PIPIT_OK) status = take_transcript(work, file.stream, run);
  if (status == PIPIT_OK && ferror(file.stream)) {
    status = OP_FAIL(PIPIT_IO_ERROR, "cannot write all of %s", path);
  }
  OP_TRY(new_file_finish(&file, status));
  say("%s -> %s", work->path, path);
  json_object_set_new(run, "output", json_text(path));
  return PIPIT_OK;
}

static pipit_status transcribe_file(session *work, size_t index, json_t *run) {
  const options *given = work->given;
  OP_TRY(pipit_audio_open(work->path, &work->audio));
  pipit_transcribe_options how = {sizeof how, given->language, given->translate};
  OP_TRY(pipit_transcriber_start(work->transcriber, work->audio, &how));
  if (given->output_dir) {
    OP_TRY(write_transcript(work, work->outputs.items[index], run));
  } else {
    if (work->several) say("%s", work->path);
    OP_TRY(take_transcript(work, given->json ? NULL : stdout, run));
  }
  work->seconds += work->info->seconds;
  if (!given->language && work->info->language) {
    notice("%s: the language is %s", work->path, work->info->language);
  }
  return PIPIT_OK;
}

// With several files, the failure of one is reported, and the others go on.
static pipit_status transcribe_files(session *work, size_t *failures) {
  for (size_t i = 0; i < work->files.count; i++) {
    work->path = work->files.items[i];
    json_t *run = json_pack("{so}", "file", json_text(work->path));
    json_array_append_new(work->runs, run);
    pipit_status status = transcribe_file(work, i, run);
    pipit_audio_close(work->audio);
    if (status == PIPIT_OK) continue;
    json_object_set_new(run, "error", json_text(pipit_last_error()));
    if (!work->several || status == PIPIT_DEVICE_ERROR || ferror(stdout)) return status;
    complain("%s", pipit_last_error());
    ++*failures;
  }
  return PIPIT_OK;
}

static pipit_status list_files(session *work) {
  const text_list *operands = &work->given->operands;
  for (size_t i = 1; i < operands->count; i++) {
    OP_TRY(inputs_list_files(operands->items[i], &work->files));
  }
  // A mistyped name should not cost a download.
  const char *first = operands->items[1];
  if (work->several || !strcmp(first, "-") || access(first, R_OK) == 0) return PIPIT_OK;
  return OP_FAIL(PIPIT_IO_ERROR, "cannot open %s: %m", first);
}

static pipit_status plan_outputs(session *work) {
  const options *given = work->given;
  text_list names = {0};
  run_names_make(&work->files, &names);
  json_t *sources = sources_find(given, work->model_path);
  pipit_status status = PIPIT_OK;
  for (size_t i = 0; i < names.count && status == PIPIT_OK; i++) {
    char *name = format_text("%s%s", names.items[i], transcript_extensions[given->format]);
    text_list_take(&work->outputs, path_join(given->output_dir, name));
    free(name);
    status = sources_protect(sources, "--output-dir", work->outputs.items[i]);
  }
  json_decref(sources);
  text_list_free(&names);
  return status == PIPIT_OK ? folder_create(given->output_dir) : status;
}

// Nothing has been planned yet, so the limit covers the weights too.
static pipit_status limit_memory(const char *device_name, size_t limit) {
  const char *card = strchr(device_name, ':');
  if (card) OP_TRY(pipit_pool_set_limit(PIPIT_DEVICE, (int)strtol(card + 1, NULL, 10), limit));
  return pipit_pool_set_limit(PIPIT_HOST, 0, limit);
}

// On one sample, so that a wrong language is one error, and not one for each file.
static pipit_status check_language(session *work) {
  static const float silence[1];
  pipit_audio *audio;
  OP_TRY(pipit_audio_open_samples(silence, 1, MEL_SAMPLE_RATE, 1, &audio));
  pipit_transcribe_options how = {sizeof how, work->given->language, work->given->translate};
  pipit_status status = pipit_transcriber_start(work->transcriber, audio, &how);
  pipit_audio_close(audio);
  return status;
}

static pipit_status open_model(session *work, json_t *report) {
  const options *given = work->given;
  const char *name = given->operands.items[0];
  OP_REQUIRE(strcmp(name, "builtin"),
             "the builtin model takes pictures; name a Whisper, such as openai/whisper-base");
  OP_TRY(hub_resolve(name, HUB_GENERATOR, &work->model_path));
  pipit_runner_options runner = given->runner;
  runner.log = print_notice;
  pipit_transcriber_options settings = {sizeof settings, &runner, given->weights, show_progress,
                                        work};
  OP_TRY(pipit_transcriber_create(work->model_path, &settings, &work->transcriber));
  work->info = pipit_transcriber_info(work->transcriber);
  if (!strcmp(work->info->device_name, "cpu")) idle_on_the_cpu(given);
  if (given->memory_limit) OP_TRY(limit_memory(work->info->device_name, given->memory_limit));
  json_object_set_new(report, "device", json_text(work->info->device_name));
  json_object_set_new(report, "precision", json_string(precision_names[runner.precision]));
  return check_language(work);
}

static pipit_status run_session(session *work, json_t *report) {
  OP_TRY(list_files(work));
  OP_TRY(open_model(work, report));
  if (work->given->output_dir) OP_TRY(plan_outputs(work));
  json_object_set(report, "runs", work->runs);
  double start = clock_ms();
  size_t failures = 0;
  OP_TRY(transcribe_files(work, &failures));
  double run_ms = clock_ms() - start;
  json_object_set_new(report, "run_ms", json_real(run_ms));
  notice("transcribed %.1f s on %s in %.2f s", work->seconds, work->info->device_name,
         run_ms / 1000);
  OP_REQUIRE(!failures, "%zu of %zu files failed", failures, work->files.count);
  return PIPIT_OK;
}

pipit_status command_transcribe(const options *given, json_t *report) {
  session work = {given, .several = takes_several(given), .runs = json_array()};
  pipit_status status = run_session(&work, report);
  pipit_transcriber_destroy(work.transcriber);
  json_decref(work.runs);
  text_list_free(&work.files);
  text_list_free(&work.outputs);
  free(work.model_path);
  return status;
}
