// Measures and fits the cost models that choose a product's tiling. See docs/products.md.
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/tune/fit.h"
#include "tools/tune/measure.h"
#include "tools/tune/report.h"
#include "tools/tune/timings_file.h"

static const char usage[] =
    "Usage: costs measure FILE [OPTION...]\n"
    "       costs fit FILE\n"
    "\n"
    "measure times the tilings of pipit compare's gemm and conv problems, and writes FILE.\n"
    "fit needs no GPU. It reads FILE, and prints new constants for ops/gemm/costs.h.\n"
    "\n"
    "  --every N      Take every Nth problem.\n"
    "  --best N       Take the N tilings that the current constants expect to be quickest.\n"
    "  --precision P  fp32, tf32 or fp16; may be repeated. The default is fp32 and fp16.\n"
    "  --gpu N        The card's number. The default is 0.\n";

typedef struct request {
  bool help, measures;
  const char *path;
  int every, best, gpu;
  unsigned maths;  // a bit set
} request;

static pipit_status parse_number(const char *option, int least, int *number) {
  char *end = NULL;
  long long value = strtoll(optarg, &end, 10);
  OP_REQUIRE(end > optarg && !*end && value >= least && value <= INT_MAX,
             "%s needs a whole number of at least %d, not '%s'", option, least, optarg);
  *number = (int)value;
  return PIPIT_OK;
}

static pipit_status parse_precision(unsigned *maths) {
  int math = 0;
  while (math < OP_COUNT(math_names) && strcmp(optarg, math_names[math]) != 0) math++;
  OP_REQUIRE(math < OP_COUNT(math_names), "--precision is fp32, tf32 or fp16, not '%s'", optarg);
  *maths |= 1u << math;
  return PIPIT_OK;
}

static pipit_status parse(int argc, char **argv, request *r) {
  static const struct option options[] = {{"every", required_argument, NULL, 'e'},
                                          {"best", required_argument, NULL, 'b'},
                                          {"precision", required_argument, NULL, 'p'},
                                          {"gpu", required_argument, NULL, 'g'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
  *r = (request){.every = 1, .best = INT_MAX};
  bool has_options = false;
  for (int letter; (letter = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
    OP_REQUIRE(letter != ':', "%s needs a value", argv[optind - 1]);
    OP_REQUIRE(letter != '?' || !optopt, "there is no option -%c", optopt);
    OP_REQUIRE(letter != '?', "there is no option %s", argv[optind - 1]);
    if (letter == 'e') OP_TRY(parse_number("--every", 1, &r->every));
    if (letter == 'b') OP_TRY(parse_number("--best", 1, &r->best));
    if (letter == 'g') OP_TRY(parse_number("--gpu", 0, &r->gpu));
    if (letter == 'p') OP_TRY(parse_precision(&r->maths));
    r->help |= letter == 'h';
    has_options = true;
  }
  if (r->help) return PIPIT_OK;
  OP_REQUIRE(argc - optind == 2, "give a command and one file");
  r->measures = !strcmp(argv[optind], "measure");
  r->path = argv[optind + 1];
  OP_REQUIRE(r->measures || !strcmp(argv[optind], "fit"), "there is no command '%s'", argv[optind]);
  OP_REQUIRE(r->measures || !has_options, "fit takes no options");
  if (!r->maths) r->maths = 1u << OP_MATH_FULL | 1u << OP_MATH_FP16;
  return PIPIT_OK;
}

// Appends every Nth gemm and conv problem of one precision to `taken`.
static pipit_status take_problems(op_math math, int every, problem_list *taken) {
  problem_list list = {math};
  for (const problem_family *family = problem_families; family->name; family++) {
    if (!strcmp(family->name, "gemm") || !strcmp(family->name, "conv")) family->list(&list);
  }
  problem *items = realloc(taken->items, (taken->count + list.count + 1) * sizeof *items);
  if (items) taken->items = items;
  for (int i = 0; items && i < list.count; i++) {
    if (i % every == 0) items[taken->count++] = list.items[i];
  }
  free(list.items);
  return items ? list.status : OP_NO_MEMORY();
}

static pipit_status measure(const request *r) {
  problem_list taken = {0};
  pipit_status status = PIPIT_OK;
  for (int math = 0; math < OP_COUNT(math_names) && status == PIPIT_OK; math++) {
    if (r->maths >> math & 1) status = take_problems(math, r->every, &taken);
  }
  if (status == PIPIT_OK) {
    status = measure_problems(r->gpu, taken.items, taken.count, r->best, r->path);
  }
  free(taken.items);
  return status;
}

static pipit_status fit(const char *path) {
  FILE *file = fopen(path, "r");
  OP_REQUIRE(file, "cannot read %s: %s", path, strerror(errno));
  timings all;
  pipit_status status = timings_read(file, &all);
  fclose(file);
  if (status == PIPIT_OK) {
    gemm_costs fitted = fit_costs(&all, &gemm_fitted_costs);
    report_quality(stdout, &all, &gemm_fitted_costs, &fitted);
    putchar('\n');
    report_table(stdout, &fitted);
  }
  timings_free(&all);
  OP_TRY_IN(status, "%s", path);
  return PIPIT_OK;
}

static pipit_status run(const request *r) {
  // `bazel run` starts a program in a folder of its own.
  const char *folder = getenv("BUILD_WORKING_DIRECTORY");
  OP_REQUIRE(!folder || chdir(folder) == 0, "cannot enter %s: %s", folder, strerror(errno));
  return r->measures ? measure(r) : fit(r->path);
}

int main(int argc, char **argv) {
  request r;
  if (parse(argc, argv, &r) != PIPIT_OK) {
    fprintf(stderr, "costs: %s\n\n%s", pipit_last_error(), usage);
    return 2;
  }
  if (r.help) return fputs(usage, stdout) < 0;
  if (run(&r) == PIPIT_OK) return 0;
  fprintf(stderr, "costs: %s\n", pipit_last_error());
  return 1;
}
