// Running a graph as a sequence of programs, with the Ifs and Loops between them.
#ifndef ENGINE_RUNTIME_CONTROL_H
#define ENGINE_RUNTIME_CONTROL_H

#include "engine/runtime/executor.h"

// Runs a graph, from its first program. The graph's outputs are those of `*last`.
PIPIT_MUST_USE pipit_status control_run_graph(executor *e, program *first, program **last);

#endif  // ENGINE_RUNTIME_CONTROL_H
