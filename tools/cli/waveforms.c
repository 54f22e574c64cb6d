#include "tools/cli/waveforms.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "models/folder.h"
#include "models/log_mel.h"
#include "ops/core/element.h"
#include "tools/audio/audio.h"
#include "tools/audio/encode.h"
#include "tools/cli/hub.h"
#include "tools/cli/tensors.h"
#include "tools/text/pretrained.h"

#define MOST_CHANNELS 8
#define USUAL_RATE 16000

// ---- Shapes

typedef struct waveform_layout {
  int time_axis, channels;
  bool interleaved;  // the channels' axis comes after the samples'
} waveform_layout;

// A size below 1 is dynamic. Axis 0 of several is a batch, unless it is the only long one.
static bool find_layout(pipit_type type, int rank, const int64_t *shape, waveform_layout *layout) {
  *layout = (waveform_layout){-1, 1};
  for (int axis = 0; axis < rank; axis++) {
    if (shape[axis] < 1 || shape[axis] > MOST_CHANNELS) layout->time_axis = axis;
  }
  for (int axis = 1; axis < rank; axis++) {
    if (axis == layout->time_axis || shape[axis] == 1 || shape[axis] < 0) continue;
    if (layout->channels > 1 || shape[axis] > MOST_CHANNELS || shape[axis] == 0) return false;
    layout->channels = (int)shape[axis];
    layout->interleaved = axis > layout->time_axis;
  }
  return layout->time_axis >= 0 && OP_TYPE_IN(type, OP_FLOATS);
}

static int64_t place_of(waveform_layout layout, int64_t frames, int64_t frame, int channel) {
  return layout.interleaved ? frame * layout.channels + channel : channel * frames + frame;
}

// Four axes are a picture's or a spectrogram's.
bool waveform_fits(const pipit_port *port) {
  waveform_layout layout;
  return port->rank <= 3 && find_layout(port->type, port->rank, port->shape, &layout);
}

// ---- What the model's files say

typedef struct waveform_settings {
  size_t sample_rate;  // 0 if nothing gives it
  bool normalises;     // to a mean of 0 and a variance of 1, as wav2vec2's processor does
} waveform_settings;

static pipit_status read_processor(const char *folder, waveform_settings *settings) {
  json_t *config;
  OP_TRY(models_json_read(folder, HUB_PREPROCESSOR_CONFIG, &config));
  pipit_status status = setting_count(config, "sampling_rate", &settings->sample_rate);
  if (status == PIPIT_OK && settings->sample_rate) {
    status = setting_flag(config, "do_normalize", &settings->normalises);
  }
  json_decref(config);
  OP_TRY_IN(status, "%s", models_path_join(folder, HUB_PREPROCESSOR_CONFIG).text);
  return PIPIT_OK;
}

// A Piper voice has MODEL.onnx.json beside it.
static pipit_status read_voice(const char *onnx, waveform_settings *settings) {
  char *folder = format_text("%.*s.", (int)(path_name(onnx) - onnx), onnx);
  char *name = format_text("%s.json", path_name(onnx));
  json_t *config = NULL;
  pipit_status status = models_json_read(folder, name, &config);
  if (status == PIPIT_OK) {
    status = setting_count(json_object_get(config, "audio"), "sample_rate", &settings->sample_rate);
  }
  json_decref(config);
  free(name);
  free(folder);
  return status;
}

static pipit_status read_model_files(const job *task, waveform_settings *settings) {
  if (!is_folder(task->model_path)) return read_voice(task->model_path, settings);
  char *onnx;
  OP_TRY(models_find_onnx(task->model_path, &onnx));
  pipit_status status = onnx ? read_voice(onnx, settings) : PIPIT_OK;
  free(onnx);
  return status == PIPIT_OK ? read_processor(task->model_path, settings) : status;
}

static pipit_status read_settings(const job *task, waveform_settings *settings) {
  // Whisper is the one architecture that takes sound.
  *settings = (waveform_settings){task->from_safetensors ? MEL_SAMPLE_RATE : 0};
  const pipit_metadata *listed = pipit_model_find_metadata(task->model, "sample_rate");
  long rate = listed ? strtol(listed->value, NULL, 10) : 0;
  if (rate > 0 && rate <= INT_MAX) settings->sample_rate = (size_t)rate;
  OP_TRY(read_model_files(task, settings));
  if (task->given->sample_rate) settings->sample_rate = (size_t)task->given->sample_rate;
  return PIPIT_OK;
}

// ---- Inputs

// Gives float32 [frames, channels]. It stops once it has more than `most`, unless that is 0.
static pipit_status read_all(pipit_audio *audio, int channels, int64_t most, pipit_tensor *all) {
  *all = (pipit_tensor){.type = PIPIT_FLOAT32, .rank = 2, .shape = {0, channels}};
  for (size_t room = 1 << 16, got;; room *= 2) {
    float *grown = realloc(all->data, room * channels * sizeof *grown);
    if (!grown) return OP_NO_MEMORY();
    all->data = grown;
    size_t have = (size_t)all->shape[0];
    OP_TRY(pipit_audio_read(audio, grown + have * channels, room - have, &got));
    all->shape[0] += (int64_t)got;
    if (have + got < room || (most && all->shape[0] > most)) return PIPIT_OK;
  }
}

static void normalise(float *samples, int64_t count) {
  double mean = 0, variance = 0;
  for (int64_t i = 0; i < count; i++) mean += samples[i] / (double)count;
  for (int64_t i = 0; i < count; i++) variance += pow(samples[i] - mean, 2) / (double)count;
  double deviation = sqrt(variance + 1e-7);
  for (int64_t i = 0; i < count; i++) samples[i] = (float)((samples[i] - mean) / deviation);
}

// Pads the recording with zeros, or cuts it, where the input's length is fixed.
static pipit_status lay_out(const pipit_port *port, waveform_layout layout, const pipit_tensor *all,
                            pipit_tensor *tensor) {
  int64_t recorded = all->shape[0], fixed = port->shape[layout.time_axis];
  int64_t frames = fixed > 0 ? fixed : recorded;
  *tensor = (pipit_tensor){.type = port->type, .rank = port->rank};
  for (int axis = 0; axis < port->rank; axis++) {
    tensor->shape[axis] = axis == layout.time_axis ? frames
                          : axis                   ? OP_MAX(port->shape[axis], 1)
                                                   : 1;
  }
  OP_TRY(tensor_allocate(tensor));
  const float *samples = all->data;
  for (int64_t frame = 0; frame < frames; frame++) {
    for (int channel = 0; channel < layout.channels; channel++, samples += frame < recorded) {
      op_store_double(tensor->data, tensor->type, place_of(layout, frames, frame, channel),
                      frame < recorded ? *samples : 0);
    }
  }
  return PIPIT_OK;
}

static pipit_status prepare(job *task, const pipit_port *port, pipit_audio *audio,
                            pipit_tensor *all, pipit_tensor *tensor) {
  waveform_layout layout;
  waveform_settings settings;
  find_layout(port->type, port->rank, port->shape, &layout);
  OP_TRY(read_settings(task, &settings));
  const pipit_audio_facts *about = pipit_audio_info(audio);
  int rate = settings.sample_rate ? (int)settings.sample_rate : about->sample_rate;
  int earlier = 0;
  if (!atomic_compare_exchange_strong(&task->recording_rate, &earlier, rate) && earlier != rate) {
    task->recording_rate = -1;
  }
  int64_t fixed = OP_MAX(port->shape[layout.time_axis], 0);
  OP_TRY(pipit_audio_convert(audio, rate, layout.channels));
  OP_TRY(read_all(audio, layout.channels, fixed, all));
  int64_t frames = all->shape[0];
  OP_REQUIRE(frames, "the recording holds no samples");
  if (about->damage) notice("warning: %s: %s", audio_name(audio), about->damage);
  if (fixed && frames > fixed) {
    notice("warning: %s: input '%s' takes only the first %g s", audio_name(audio), port->name,
           (double)fixed / rate);
    all->shape[0] = fixed;
  }
  if (settings.normalises) normalise(all->data, pipit_tensor_count(all));
  notice("input '%s': %d channel%s at %d Hz%s%s%s", port->name, layout.channels,
         plural(layout.channels), rate, settings.normalises ? ", normalised" : "",
         frames < fixed ? ", padded with zeros" : "",
         settings.sample_rate
             ? ""
             : "; that is the recording's rate, so give the model's with --sample-rate");
  return lay_out(port, layout, all, tensor);
}

pipit_status waveform_read(job *task, const pipit_port *port, const char *path, bytes file,
                           pipit_tensor *tensor) {
  pipit_audio *audio;
  OP_TRY(audio_open((audio_origin){path, (const char *)file.data, .size = file.size}, &audio));
  pipit_tensor all = {0};
  pipit_status status = prepare(task, port, audio, &all, tensor);
  free(all.data);
  pipit_audio_close(audio);
  return status;
}

// ---- Outputs

// An output has no batch here, so two rows are a stereo pair.
static bool find_output_layout(const pipit_tensor *tensor, waveform_layout *layout) {
  int64_t shape[PIPIT_MAX_RANK + 1] = {1};
  memcpy(shape + 1, tensor->shape, sizeof tensor->shape);
  return pipit_tensor_count(tensor) && find_layout(tensor->type, tensor->rank + 1, shape, layout);
}

static pipit_status interleave(const result *output, waveform_layout layout, float *samples) {
  const pipit_tensor *tensor = &output->tensor;
  int64_t frames = pipit_tensor_count(tensor) / layout.channels;
  double peak = 0;
  for (int64_t frame = 0; frame < frames; frame++) {
    for (int channel = 0; channel < layout.channels; channel++) {
      double value =
          op_load_double(tensor->data, tensor->type, place_of(layout, frames, frame, channel));
      OP_REQUIRE(isfinite(value), "output '%s' holds %g, which is no sound", output->name, value);
      peak = fmax(peak, fabs(value));
      *samples++ = (float)fmin(fmax(value, -1), 1);
    }
  }
  if (peak > 1)
    notice("warning: output '%s' reaches %.3g, and is clipped to 1", output->name, peak);
  return PIPIT_OK;
}

static pipit_status write_clip(const char *path, audio_clip clip, int format) {
  new_file file;
  pipit_status status = new_file_start(path, &file);
  if (status == PIPIT_OK) {
    status = audio_encode(clip, format, fileno(file.stream));
    if (status != PIPIT_OK) op_message_prefix("cannot write %s at %d Hz", path, clip.sample_rate);
  }
  return new_file_finish(&file, status);
}

pipit_status waveform_write(const char *path, const results *record, const finished_run *run) {
  waveform_layout layout = {0};
  const result *output = run->outputs, *end = output + run->output_count;
  while (output < end && !find_output_layout(&output->tensor, &layout)) output++;
  OP_REQUIRE(output < end,
             "no output has a waveform's shape, such as 1xN floats; use --output-dir");
  waveform_settings settings;
  OP_TRY(read_settings(record->task, &settings));
  int rate = settings.sample_rate ? (int)settings.sample_rate : record->task->recording_rate;
  OP_REQUIRE(rate >= 0, "the recordings have different rates; give the model's with --sample-rate");
  if (!rate) notice("warning: nothing gives the model's sample rate; set it with --sample-rate");
  if (!rate) rate = USUAL_RATE;
  int64_t count = pipit_tensor_count(&output->tensor);
  float *samples = malloc(count * sizeof *samples);
  if (!samples) return OP_NO_MEMORY();
  audio_clip clip = {samples, (size_t)(count / layout.channels), rate, layout.channels};
  pipit_status status = interleave(output, layout, samples);
  if (status == PIPIT_OK) status = write_clip(path, clip, record->audio_format);
  free(samples);
  if (status == PIPIT_OK) {
    notice("wrote '%s' as %.2f s at %d Hz", output->name, (double)clip.frames / rate, rate);
  }
  return status;
}
