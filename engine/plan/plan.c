#include "engine/plan/plan.h"

#include "engine/plan/stages.h"
#include "engine/trace/rewrite/passes.h"

static pipit_status run_stages(const pipit_model *model, const plan_source *source,
                               const plan_options *options, plan *p) {
  plan_segment segment = {
      .trace = {.memory = &p->memory, .fetch = source->fetch, .fetch_context = source->context},
      .model = model,
      .source = source,
  };
  segment.trace.model = model;
  segment.trace.target = options->target;
  segment.trace.math = options->math;
  segment.trace.vendor_first = options->kernels == PIPIT_KERNELS_VENDOR;
  OP_TRY(plan_trace(&segment, p->graph == &model->main ? options->kept : (graph_ids){0}, p));
  trace_sort(&segment.trace);
  // The reference is the oracle for the rewrites too.
  if (options->kernels != PIPIT_KERNELS_REFERENCE) rewrite_all(&segment.trace);
  OP_TRY(trace_status(&segment.trace));
  OP_TRY(plan_schedule(&segment, options, p));
  if (options->target.cuda && !options->serial) {
    OP_TRY(plan_find_branches(p));
    OP_TRY(plan_overwrite_residuals(p));
    plan_alternate_directions(p);
  }
  OP_TRY(plan_count_live(p));
  OP_TRY(plan_place_buffers(p));
  return plan_compact(model, p);
}

pipit_status plan_make(const pipit_model *model, const graph *g, int start,
                       const plan_source *source, const plan_options *options, plan *p) {
  *p = (plan){.graph = g, .start = start, .memory.limit = source->memory_limit};
  pipit_status status = run_stages(model, source, options, p);
  if (!p->memory.exhausted) return status;
  return OP_FAIL(
      PIPIT_OUT_OF_MEMORY,
      "out of host memory: planning needs more than the %zu bytes that the limit leaves. "
      "Use smaller inputs, or raise the limit",
      source->memory_limit);
}

void plan_destroy(plan *p) {
  region_free(&p->memory);
  *p = (plan){0};
}
