#include "tools/cli/options.h"

#include <ctype.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/print.h"

#define LARGEST_COUNT 1000000

const char *const precision_names[] = {"fp32", "tf32", "fp16", NULL};

// Each parser stores a value in its field, and says whether the text was valid.

static bool parse_flag(const char *text, void *field) {
  (void)text;
  return *(bool *)field = true;
}

static bool parse_path(const char *text, void *field) {
  *(const char **)field = text;
  return *text;
}

static bool parse_text(const char *text, void *field) {
  *(const char **)field = text;
  return true;
}

static bool parse_texts(const char *text, void *field) {
  text_list_take(field, format_text("%s", text));
  return true;
}

static bool parse_name(const char *text, void *field) { return parse_texts(text, field) && *text; }

static bool parse_binding(const char *text, void *field) {
  return parse_name(text, field) && strchr(text, '=');
}

bool options_parse_shape(const char *text, pipit_tensor *shape) {
  shape->rank = 0;
  if (!strcmp(text, "scalar")) return true;
  for (char *end; isdigit((uint8_t)*text) && shape->rank < PIPIT_MAX_RANK; text = end + 1) {
    shape->shape[shape->rank++] = strtoll(text, &end, 10);
    if (*end != 'x' && *end != ',') return !*end;
  }
  return false;
}

static bool parse_shape_binding(const char *text, void *field) {
  pipit_tensor shape;
  return parse_binding(text, field) && options_parse_shape(strrchr(text, '=') + 1, &shape);
}

// One or two whole numbers from `least` on, as N or WxH. Gives how many there were, or 0.
static int read_counts(const char *text, int least, int *first, int *second) {
  pipit_tensor sizes;
  if (!options_parse_shape(text, &sizes) || sizes.rank < 1 || sizes.rank > 2) return 0;
  int64_t a = sizes.shape[0], b = sizes.shape[sizes.rank - 1];
  if (OP_MIN(a, b) < least || OP_MAX(a, b) > LARGEST_COUNT) return 0;
  *first = (int)a;
  *second = (int)b;
  return sizes.rank;
}

static bool parse_count(const char *text, void *field) {
  return read_counts(text, 1, field, field) == 1;
}

static bool parse_whole(const char *text, void *field) {
  return read_counts(text, 0, field, field) == 1;
}

static bool parse_size(const char *text, void *field) {
  pipit_tensor *size = field;
  bool valid = options_parse_shape(text, size) && size->rank == 3;
  for (int i = 0; i < size->rank; i++) valid &= size->shape[i] >= 1;
  return valid;
}

static int find_word(const char *text, const char *const *words) {
  for (int i = 0; words[i]; i++) {
    if (!strcasecmp(text, words[i])) return i;
  }
  return -1;
}

static bool parse_device(const char *text, void *field) {
  pipit_runner_options *runner = field;
  runner->device_index = 0;
  if (!strncasecmp(text, "cuda:", 5)) {
    runner->device = PIPIT_DEVICE_CUDA;
    return read_counts(text + 5, 0, &runner->device_index, &runner->device_index) == 1;
  }
  int device = find_word(text, (const char *[]){"auto", "cpu", "cuda", NULL});
  runner->device = (pipit_device)device;
  return device >= 0;
}

static bool parse_precision(const char *text, void *field) {
  int precision = find_word(text, precision_names);
  *(pipit_precision *)field = (pipit_precision)precision;
  return precision >= 0;
}

static bool parse_kernels(const char *text, void *field) {
  int kernels = find_word(text, (const char *[]){"auto", "custom", "vendor", "reference", NULL});
  *(pipit_kernels *)field = (pipit_kernels)kernels;
  return kernels >= 0;
}

static bool parse_weights(const char *text, void *field) {
  return (*(int *)field = 1 + find_word(text, (const char *[]){"int8", "int4", NULL})) > 0;
}

static bool parse_bytes(const char *text, void *field) {
  static const char units[] = "KMGT";
  char *end;
  double amount = strtod(text, &end);
  const char *unit = *end ? strchr(units, toupper((uint8_t)*end)) : NULL;
  if (unit) amount = ldexp(amount, 10 * (int)(unit - units + 1));
  const char *const suffixes[] = {"", "B", unit ? "iB" : NULL, NULL};
  if (!(amount >= 1 && amount < 0x1p62) || find_word(end + !!unit, suffixes) < 0) return false;
  *(size_t *)field = (size_t)amount;
  return true;
}

// To the library 0 means no seed, so it stands for the one number that cannot be typed.
static bool parse_seed(const char *text, void *field) {
  char *end;
  uint64_t seed = strtoull(text, &end, 10);
  *(uint64_t *)field = seed ? seed : UINT64_MAX;
  return isdigit((uint8_t)*text) && !*end && seed < UINT64_MAX;
}

static bool parse_tolerance(const char *text, void *field) {
  char *end;
  double tolerance = *(double *)field = strtod(text, &end);
  return end > text && !*end && isfinite(tolerance) && tolerance >= 0;
}

static bool parse_share(const char *text, void *field) {
  return parse_tolerance(text, field) && *(double *)field > 0 && *(double *)field <= 1;
}

static bool parse_resize(const char *text, void *field) {
  image_sizing *resize = field;
  *resize = (image_sizing){.given = true};
  int count = read_counts(text, 1, &resize->width, &resize->height);
  if (count == 1) *resize = (image_sizing){.given = true, .shorter = resize->width};
  return count || !strcmp(text, "none");
}

static bool parse_crop(const char *text, void *field) {
  image_cropping *crop = field;
  *crop = (image_cropping){.given = true};
  return read_counts(text, 1, &crop->width, &crop->height) || !strcmp(text, "none");
}

static bool parse_filter(const char *text, void *field) {
  image_recipe *recipe = field;
  int filter = find_word(text, image_filter_names);
  recipe->filter = (image_filter)filter;
  return recipe->filter_given = filter >= 0;
}

// One number or three, each of which may be a fraction such as 1/255.
static bool parse_numbers(const char *text, void *field) {
  image_numbers *numbers = field;
  numbers->count = 0;
  for (char *end; numbers->count < OP_COUNT(numbers->values); text = end + 1) {
    double value = strtod(text, &end);
    if (end == text) return false;
    if (*end == '/') value /= strtod(end + 1, &end);
    if (!isfinite(value)) return false;
    numbers->values[numbers->count++] = value;
    if (*end != ',') return !*end && numbers->count != 2;
  }
  return false;
}

static bool parse_positive_numbers(const char *text, void *field) {
  const image_numbers *numbers = field;
  bool valid = parse_numbers(text, field);
  for (int i = 0; i < numbers->count; i++) valid &= numbers->values[i] > 0;
  return valid;
}

static bool parse_scale(const char *text, void *field) {
  return parse_positive_numbers(text, field) && ((image_numbers *)field)->count == 1;
}

static bool parse_preset(const char *text, void *field) {
  *(const image_recipe **)field = &image_imagenet_recipe;
  return !strcasecmp(text, "imagenet");
}

static bool parse_format(const char *text, void *field) {
  int format = find_word(text, transcript_format_names);
  *(transcript_format *)field = (transcript_format)format;
  return format >= 0;
}

static bool parse_letterbox(const char *text, void *field) {
  *(image_letterbox *)field = (image_letterbox){true, true, .level = IMAGE_LETTERBOX_LEVEL};
  return true;
}

static bool parse_head(const char *text, void *field) {
  int head = find_word(text, head_names);
  *(pipit_head *)field = (pipit_head)head;
  return head >= 0;
}

// To the library 0 means the default, so the least float stands for it.
static bool parse_threshold(const char *text, void *field) {
  double *threshold = field;
  if (!parse_tolerance(text, threshold)) return false;
  *threshold = fmax(*threshold, FLT_MIN);
  return *threshold <= 1;
}

typedef struct option {
  const char *name;
  const char *value;  // its form; NULL for a flag
  option_group group;
  bool (*parse)(const char *text, void *field);
  size_t offset;
  const char *help;
} option;

#define OPTION(name, value, group, parser, field, help) \
  { name, value, OPTIONS_##group, parse_##parser, offsetof(options, field), help }

static const option table[] = {
    OPTION("--device", "auto|cpu|cuda[:N]", DEVICE, device, runner,
           "auto takes a GPU if there is one"),
    OPTION("--precision", "fp32|tf32|fp16", DEVICE, precision, runner.precision,
           "of the GPU's arithmetic (fp32)"),
    OPTION("--kernels", "auto|custom|vendor|reference", DEVICE, kernels, runner.kernels,
           "ours, cuBLAS and cuDNN, or plain CPU code"),
    OPTION("--threads", "N", DEVICE, count, runner.threads, "CPU threads, from 1 (all)"),
    OPTION("--seed", "N", DEVICE, seed, runner.seed, "repeat the same random numbers, from 0"),
    OPTION("--memory-limit", "SIZE", DEVICE, bytes, memory_limit,
           "cap the memory of a run and of planning, as in 512M or 2G"),
    OPTION("--serial", NULL, INPUTS, flag, serial, "let no GPU kernel overlap another"),
    OPTION("--input", "NAME=FILE|NUMBER[,...]", INPUTS, binding, inputs, "bind an input by name"),
    OPTION("--shape", "NAME=1x3x224x224", INPUTS, shape_binding, shapes, "size a dynamic input"),
    OPTION("--preset", "imagenet", PICTURES, preset, preset,
           "resize 256, crop 224, ImageNet's mean and std"),
    OPTION("--resize", "N|WxH|none", PICTURES, resize, recipe.resize,
           "N sets the shorter side (the input's size)"),
    OPTION("--crop", "N|WxH|none", PICTURES, crop, recipe.crop, "keep the centre, after resizing"),
    OPTION("--filter", "bilinear|bicubic|nearest|plain", PICTURES, filter, recipe,
           "for resizing; plain is bilinear without antialiasing (bilinear)"),
    OPTION("--letterbox", NULL, PICTURES, letterbox, recipe.letterbox,
           "keep the proportions, and pad with grey"),
    OPTION("--multiple", "N", PICTURES, count, recipe.multiple,
           "resize, or pad a letterbox, to multiples of N, from 1"),
    OPTION("--scale", "X", PICTURES, scale, recipe.scale, "multiply pixels by X, above 0 (1/255)"),
    OPTION("--mean", "X|X,Y,Z", PICTURES, numbers, recipe.mean, "then subtract this (0)"),
    OPTION("--std", "X|X,Y,Z", PICTURES, positive_numbers, recipe.std,
           "then divide by this, above 0 (1)"),
    OPTION("--bgr", NULL, PICTURES, flag, recipe.bgr, "put blue first"),
    OPTION("--head", "yolov5|yolov8|yolox|detr|boxes", DETECT, head, head,
           "the output's form (from its shape)"),
    OPTION("--min-score", "X", DETECT, threshold, min_score,
           "keep boxes that score more, from 0 to 1 (the head's)"),
    OPTION("--iou", "X", DETECT, threshold, iou,
           "drop boxes that overlap a better one more, from 0 to 1"),
    OPTION("--top", "K", DETECT, count, top, "keep the best K boxes, from 1"),
    OPTION("--labels", "FILE", DETECT, path, labels, "the classes' names, one on each line"),
    OPTION("--output-image", "FILE", DETECT, path, output_image,
           "draw the boxes, as .png, .jpg, .bmp or .tga"),
    OPTION("--sample-rate", "HZ", INPUTS, count, sample_rate,
           "the model's, from 1 (its folder's, or the recording's)"),
    OPTION("--language", "NAME", SPEECH, path, language, "such as de or German (detected)"),
    OPTION("--translate", NULL, SPEECH, flag, translate, "give the text in English"),
    OPTION("--format", "text|srt|vtt", SPEECH, format, format, "plain lines (text), or subtitles"),
    OPTION("--output-dir", "DIR", SPEECH, path, output_dir, "write a file for each recording"),
    OPTION("--text", "TEXT", TEXT, texts, texts, "run the model on this text; may be repeated"),
    OPTION("--text-pair", "TEXT", TEXT, texts, pairs, "the second text of a pair"),
    OPTION("--lines", "FILE", LINES, path, lines, "one text on each line; - is standard input"),
    OPTION("--output", "FILE", EMBED, path, output, "write the vectors as one .npy file"),
    OPTION("--query", "TEXT", EMBED, text, query, "print the texts that are nearest to this"),
    OPTION("--top", "K", EMBED, count, top, "print the nearest K texts, from 1 (5)"),
    OPTION("--prompt", "TEXT", EMBED, text, prompt, "put this before each text (the folder's)"),
    OPTION("--batch", "N", EMBED, count, batch, "the most texts in one run, from 1"),
    OPTION("--system", "TEXT", GENERATE, text, system, "the chat's system message"),
    OPTION("--raw", NULL, GENERATE, flag, raw, "continue the prompt, without the chat template"),
    OPTION("--max-tokens", "N", GENERATE, count, max_tokens, "the most tokens of a reply, from 1"),
    OPTION("--stop", "TEXT", GENERATE, name, stops, "end the reply before this; may be repeated"),
    OPTION("--temperature", "X", GENERATE, tolerance, temperature,
           "from 0, which is greedy (the folder's)"),
    OPTION("--top-k", "K", GENERATE, whole, top_k, "draw from the K likeliest tokens; 0 takes all"),
    OPTION("--top-p", "P", GENERATE, share, top_p,
           "and from those that make up P, above 0 and up to 1"),
    OPTION("--context", "N", CONTEXT, count, context,
           "tokens of a prompt and its reply (the model's, or 8192)"),
    OPTION("--weights", "int8|int4", WEIGHTS, weights, weights, "quantise the weights at load"),
    OPTION("--position", "N", POSITION, whole, position, "time a generator's tokens from here (0)"),
    OPTION("--labels", "FILE", RESULTS, path, labels, "the classes' names, one on each line"),
    OPTION("--top", "K", RESULTS, count, top, "print the best K classes, from 1 (5)"),
    OPTION("--output-dir", "DIR", RESULTS, path, output_dir, "write output_0.npy, ..."),
    OPTION("--output-image", "FILE", RESULTS, path, output_image,
           "draw an output as .png, .jpg, .bmp or .tga"),
    OPTION("--output-audio", "FILE", RESULTS, path, output_audio,
           "write a waveform as .wav, .flac, .ogg, .opus or .mp3"),
    OPTION("--tensor", "NAME", RESULTS, name, tensors, "also return an intermediate tensor"),
    OPTION("--batch", "N", RESULTS, count, batch,
           "the most files (32) or texts in one run, from 1"),
    OPTION("--plan", NULL, PLAN, flag, plan, "list the kernels that would run; needs no GPU"),
    OPTION("--runs", "N", TIMING, count, runs,
           "how many runs to time, or to hold to the same bits"),
    OPTION("--tolerance", "X", JUDGING, tolerance, tolerance,
           "allow this relative error in the norm"),
    OPTION("--verbose", NULL, JUDGING, flag, verbose, "also list what passes"),
    OPTION("--trace", "FILE", PROFILE, path, trace, "write a timeline for ui.perfetto.dev"),
    OPTION("--group", "NAME", COMPARE, path, group, "only square, batch1, batch32, others, ..."),
    OPTION("--match", "TEXT", COMPARE, path, match, "only problems with this in their names"),
    OPTION("--size", "MxNxK", COMPARE, size, size, "a GEMM of your own, each size from 1"),
    OPTION("--html", "FILE", COMPARE, path, html, "write a page with bars and a roofline"),
    OPTION("--json", NULL, COMMON, flag, json, "print one JSON document"),
    OPTION("--help", NULL, COMMON, flag, help, "print this"),
};

_Static_assert(OP_COUNT(table) <= sizeof((options *)0)->present,
               "options.present has a place for each option");

static pipit_status find_option(const char *argument, unsigned groups, const option **found) {
  char name[64] = "";
  memcpy(name, argument, OP_MIN(strcspn(argument, "="), sizeof name - 1));
  nearest guess = {.typed = name};
  bool exists = false;  // an option has a row for each of its meanings
  for (const option *row = table; row < table + OP_COUNT(table); row++) {
    bool named = !strcmp(row->name, strcmp(name, "-h") ? name : "--help");
    exists |= named;
    if (!(row->group & groups)) continue;
    *found = row;
    if (named) return PIPIT_OK;
    nearest_offer(&guess, row->name);
  }
  OP_REQUIRE(!exists, "this command does not take %s", name);
  OP_REQUIRE(!(groups & OPTIONS_TEXT_OPERANDS) || argument[1] == '-',
             "unknown option %s; put -- before a text that starts with a dash", name);
  return OP_FAIL(PIPIT_INVALID, "unknown option %s; the nearest is %s", name, guess.word);
}

pipit_status options_parse(int count, char *const *arguments, unsigned groups, options *parsed) {
  *parsed = (options){.runner = {.size = sizeof parsed->runner}, .tolerance = -1};
  bool only_operands = false;
  for (int i = 0; i < count; i++) {
    const char *argument = arguments[i];
    if (only_operands || argument[0] != '-' || !argument[1]) {
      bool is_text = groups & OPTIONS_TEXT_OPERANDS && parsed->operands.count;
      text_list_take(is_text ? &parsed->texts : &parsed->operands, format_text("%s", argument));
      continue;
    }
    only_operands = !strcmp(argument, "--");
    if (only_operands) continue;
    const option *row;
    OP_TRY(find_option(argument, groups | OPTIONS_COMMON, &row));
    parsed->present[row - table] = true;
    const char *equals = strchr(argument, '='), *value = equals ? equals + 1 : "";
    OP_REQUIRE(row->value || !equals, "%s takes no value", row->name);
    if (row->value && !equals) {
      OP_REQUIRE(++i < count && strncmp(arguments[i], "--", 2), "%s needs a value: %s", row->name,
                 row->value);
      value = arguments[i];
    }
    OP_REQUIRE(row->parse(value, (char *)parsed + row->offset), "%s takes %s, not '%s': %s",
               row->name, row->value, value, row->help);
  }
  if (parsed->preset) image_recipe_complete(&parsed->recipe, parsed->preset);
  return PIPIT_OK;
}

bool options_has(const options *parsed, const char *name) {
  for (int i = 0; i < OP_COUNT(table); i++) {
    if (!strcmp(table[i].name, name) && parsed->present[i]) return true;
  }
  return false;
}

void options_free(options *parsed) {
  text_list_free(&parsed->operands);
  text_list_free(&parsed->inputs);
  text_list_free(&parsed->shapes);
  text_list_free(&parsed->tensors);
  text_list_free(&parsed->texts);
  text_list_free(&parsed->pairs);
  text_list_free(&parsed->stops);
}

void options_print_help(unsigned groups) {
  for (const option *row = table; row < table + OP_COUNT(table); row++) {
    if (!(row->group & (groups | OPTIONS_COMMON))) continue;
    say("  %s %-*s  %s", row->name, 38 - (int)strlen(row->name), row->value ? row->value : "",
        row->help);
  }
}
