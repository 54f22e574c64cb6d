// The commands. Each prints its results with say(), and puts them in `report` for --json.
#ifndef TOOLS_CLI_COMMANDS_H
#define TOOLS_CLI_COMMANDS_H

#include "tools/cli/options.h"
#include "tools/cli/print.h"

// A failure that the results already explain, and that needs no message.
#define COMMAND_FAILED_AS_PRINTED() OP_FAIL(PIPIT_INVALID, "%s", "")

PIPIT_MUST_USE pipit_status command_bench(const options *given, json_t *report);
PIPIT_MUST_USE pipit_status command_check(const options *given, json_t *report);
PIPIT_MUST_USE pipit_status command_compare(const options *given, json_t *report);
PIPIT_MUST_USE pipit_status command_detect(const options *given, json_t *report);
PIPIT_MUST_USE pipit_status command_devices(const options *given, json_t *report);
PIPIT_MUST_USE pipit_status command_embed(const options *given, json_t *report);
PIPIT_MUST_USE pipit_status command_generate(const options *given, json_t *report);
PIPIT_MUST_USE pipit_status command_info(const options *given, json_t *report);
PIPIT_MUST_USE pipit_status command_profile(const options *given, json_t *report);
PIPIT_MUST_USE pipit_status command_run(const options *given, json_t *report);
PIPIT_MUST_USE pipit_status command_run_texts(const options *given, json_t *report);
PIPIT_MUST_USE pipit_status command_tokenize(const options *given, json_t *report);
PIPIT_MUST_USE pipit_status command_transcribe(const options *given, json_t *report);
PIPIT_MUST_USE pipit_status command_verify(const options *given, json_t *report);

// Fails for a command line that gives no recording, or whose results could not be told apart.
PIPIT_MUST_USE pipit_status transcribe_check_usage(const options *given);

#endif  // TOOLS_CLI_COMMANDS_H
