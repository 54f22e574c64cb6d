// The table of commands, their help, and the exit status.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/commands.h"
#include "tools/cli/idle_options.h"
#include "tools/cli/texts.h"

enum { EXIT_USAGE = 2 };

typedef struct command {
  const char *name;
  const char *operands;  // each is required, unless it is in brackets
  pipit_status (*run)(const options *given, json_t *report);
  unsigned option_groups;
  const char *summary;
  const char *examples[5];
} command;

#define MODEL_OPTIONS (OPTIONS_DEVICE | OPTIONS_INPUTS | OPTIONS_PICTURES)
#define DECODER_OPTIONS (OPTIONS_CONTEXT | OPTIONS_WEIGHTS)
#define INSPECTING_OPTIONS (MODEL_OPTIONS | DECODER_OPTIONS)

static const command commands[] = {
    {"run",
     "MODEL [FILE...]",
     command_run,
     MODEL_OPTIONS | OPTIONS_RESULTS | OPTIONS_TEXT | OPTIONS_LINES,
     "Run a model on images, texts, sound, .npy files or folders",
     {"builtin", "resnet18.onnx photo.jpg --preset imagenet --labels labels.txt",
      "vit-base-patch16-224/ photos/ --top 1 --precision fp16",
      "sentiment/ --lines reviews.txt --top 1",
      "vad.onnx audio.npy state.npy --input sr=16000 --output-dir out"}},
    {"detect",
     "MODEL FILE...",
     command_detect,
     OPTIONS_DEVICE | OPTIONS_PICTURES | OPTIONS_DETECT,
     "Find objects in photos, and give their boxes",
     {"facebook/detr-resnet-50 street.jpg --output-image boxes.jpg",
      "yolo11n.onnx photos/ --min-score 0.5 --precision fp16 --json",
      "yolox_nano.onnx street.jpg --head yolox --labels coco.txt"}},
    {"embed",
     "MODEL [TEXT...]",
     command_embed,
     OPTIONS_DEVICE | OPTIONS_TEXT_OPERANDS | OPTIONS_LINES | OPTIONS_EMBED,
     "Turn texts into vectors, or find those nearest to a query",
     {"all-MiniLM-L6-v2/ ferry boat --json", "all-MiniLM-L6-v2/ --lines notes.txt --query ferry",
      "all-MiniLM-L6-v2/ --lines notes.txt --output notes.npy --precision fp16"}},
    {"generate",
     "MODEL [PROMPT]",
     command_generate,
     OPTIONS_DEVICE | OPTIONS_TEXT_OPERANDS | OPTIONS_GENERATE | DECODER_OPTIONS,
     "Stream a language model's reply, or chat with it",
     {"HuggingFaceTB/SmolLM2-135M-Instruct 'Name three birds that live near the sea.'",
      "SmolLM2-135M-Instruct/ --system 'Be brief.' --precision fp16  # a chat",
      "gpt2/ 'The ferry left' --max-tokens 40 --temperature 0.8 --seed 1"}},
    {"transcribe",
     "MODEL FILE...",
     command_transcribe,
     OPTIONS_DEVICE | OPTIONS_SPEECH | OPTIONS_WEIGHTS,
     "Turn speech into text or subtitles, with Whisper",
     {"whisper-base/ meeting.mp3", "whisper-small/ interview.wav --language de --translate",
      "whisper-base/ talks/ --format srt --output-dir subtitles --precision fp16"}},
    {"tokenize",
     "MODEL [TEXT...]",
     command_tokenize,
     OPTIONS_TEXT_OPERANDS | OPTIONS_LINES,
     "Print the ids and the tokens of texts",
     {"bert-base-uncased/ unaffable", "gpt2/ --lines notes.txt --json"}},
    {"info",
     "MODEL [FILE...]",
     command_info,
     INSPECTING_OPTIONS | OPTIONS_PLAN,
     "Show a model's inputs, outputs, operators and weights",
     {"builtin", "resnet18.onnx --plan --device cuda --shape input=8x3x224x224"}},
    {"bench",
     "MODEL [FILE...]",
     command_bench,
     INSPECTING_OPTIONS | OPTIONS_TIMING | OPTIONS_POSITION,
     "Measure latency and throughput",
     {"builtin", "resnet18.onnx --precision fp16 --shape input=32x3x224x224 --json",
      "SmolLM2-135M-Instruct/ --precision fp16 --position 2048"}},
    {"profile",
     "MODEL [FILE...]",
     command_profile,
     INSPECTING_OPTIONS | OPTIONS_PROFILE | OPTIONS_POSITION,
     "Time each kernel of a model",
     {"builtin", "resnet18.onnx --precision fp16 --trace resnet18.json"}},
    {"verify",
     "MODEL [FILE...]",
     command_verify,
     INSPECTING_OPTIONS | OPTIONS_JUDGING | OPTIONS_TIMING,
     "Compare every tensor with the CPU reference",
     {"builtin", "resnet18.onnx photo.jpg --preset imagenet --precision fp16 --verbose"}},
    {"check",
     "DIR...",
     command_check,
     OPTIONS_DEVICE | OPTIONS_JUDGING,
     "Run folders in ONNX's test-data layout",
     {"onnx/backend/test/data/node --device cpu", "zoo/resnet18 --tolerance 1e-4"}},
    {"compare",
     "[FAMILY|MODEL]",
     command_compare,
     INSPECTING_OPTIONS | OPTIONS_PLAN | OPTIONS_COMPARE,
     "Time hand-written kernels beside cuBLAS and cuDNN",
     {"gemm --precision fp16 --group batch1", "--size 1024x4096x512",
      "resnet18.onnx --html out.html",
      "attention  # or linear, conv, decoding, norm, softmax, pool, reduce, elementwise, ..."}},
    {"devices",
     "",
     command_devices,
     0,
     "List the cards, the driver and the vendor libraries",
     {""}},
};

static void print_overview(void) {
  say("pipit runs ONNX and Hugging Face models on NVIDIA GPUs and on the CPU.");
  say("%s", "");
  for (const command *row = commands; row < commands + OP_COUNT(commands); row++) {
    say("  pipit %-10s %-16s %s", row->name, row->operands, row->summary);
  }
  say("%s", "");
  say("MODEL is an ONNX file, a Hugging Face folder or name, or 'builtin'. Try: pipit run builtin");
  say("For a command's options and examples: pipit COMMAND --help");
}

static void print_help(const command *chosen) {
  say("Usage: pipit %s [OPTION...] %s", chosen->name, chosen->operands);
  say("%s.", chosen->summary);
  say("%s", "");
  say("Options, with defaults in parentheses:");
  options_print_help(chosen->option_groups);
  say("%s", "");
  say("Examples:");
  for (int i = 0; i < OP_COUNT(chosen->examples) && chosen->examples[i]; i++) {
    say("  pipit %s %s", chosen->name, chosen->examples[i]);
  }
}

static const command *find_command(const char *name) {
  nearest guess = {.typed = name};
  for (const command *row = commands; row < commands + OP_COUNT(commands); row++) {
    if (!strcmp(row->name, name)) return row;
    nearest_offer(&guess, row->name);
  }
  complain("unknown command '%s'; the nearest is '%s'. See pipit --help", name, guess.word);
  return NULL;
}

static pipit_status check_operands(const command *chosen, const options *given) {
  const text_list *operands = &given->operands;
  const char *form = chosen->operands;
  OP_REQUIRE(*form || !operands->count, "unexpected argument '%s'", operands->items[0]);
  size_t needed = !*form || *form == '[' ? 0 : strstr(form, " FILE") ? 2 : 1;
  OP_REQUIRE(operands->count >= needed, "%s takes %s", chosen->name, form);
  OP_REQUIRE(!(chosen->option_groups & OPTIONS_GENERATE) || given->texts.count <= 1,
             "unexpected argument '%s'; put the prompt in quotes", given->texts.items[1]);
  if (chosen->option_groups & OPTIONS_SPEECH) return transcribe_check_usage(given);
  return chosen->option_groups & OPTIONS_LINES ? texts_check_usage(chosen->name, given) : PIPIT_OK;
}

// `bazel run` starts a program among its runfiles, and relative paths mean the user's folder.
static pipit_status return_to_users_folder(void) {
  const char *folder = getenv("BUILD_WORKING_DIRECTORY");
  char *here = getcwd(NULL, 0);
  bool moved = folder && here && strstr(here, ".runfiles");
  free(here);
  OP_REQUIRE(!moved || chdir(folder) == 0, "cannot enter %s: %m", folder);
  return PIPIT_OK;
}

static int run_command(const command *chosen, const options *given) {
  print_start(given->json);
  idle_in_command(chosen->name, given);
  json_t *report = json_object();
  pipit_status status = return_to_users_folder();
  if (status == PIPIT_OK) status = chosen->run(given, report);
  if (status != PIPIT_OK && *pipit_last_error()) {
    complain("%s", pipit_last_error());
    json_object_set_new(report, "error", json_text(pipit_last_error()));
  }
  if (given->json) print_report(report);
  json_decref(report);
  if (print_flush() != PIPIT_OK && status != PIPIT_IO_ERROR) {
    complain("%s", pipit_last_error());
    return EXIT_FAILURE;
  }
  return status == PIPIT_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv) {
  if (argc < 2) {
    complain("name a command, as in 'pipit run builtin'. See pipit --help");
    return EXIT_USAGE;
  }
  bool help = !strcmp(argv[1], "help") || !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h");
  if (help && argc == 2) {
    print_overview();
    return EXIT_SUCCESS;
  }
  if (!strcmp(argv[1], "--version")) {
    say("pipit %s", pipit_version());
    return EXIT_SUCCESS;
  }
  const command *chosen = find_command(argv[help ? 2 : 1]);
  if (!chosen) return EXIT_USAGE;

  options given;
  int exit_status = EXIT_SUCCESS;
  pipit_status parsed = options_parse(argc - 2, argv + 2, chosen->option_groups, &given);
  if (help || given.help) {
    print_help(chosen);
  } else if (parsed != PIPIT_OK || check_operands(chosen, &given) != PIPIT_OK) {
    complain("%s. See pipit %s --help", pipit_last_error(), chosen->name);
    exit_status = EXIT_USAGE;
  } else {
    exit_status = run_command(chosen, &given);
  }
  options_free(&given);
  return exit_status;
}
