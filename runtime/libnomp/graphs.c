/* Replay the trips of a plan's host loop as a graph, where every trip makes the very same launches. */
#include "sequences.h"

/* Making a graph costs what it saves in a few hundred launches. */
enum { LAUNCHES_PER_GRAPH = 32, LEAST_LAUNCHES = 512 };

static int64_t trips_per_graph(const struct step *loop) { return MAX(LAUNCHES_PER_GRAPH / (int64_t)loop->length, 1); }

bool may_replay(const struct variant *variant, const struct step *loop, int64_t trips) {
  if (!backend->record || loop->has_flag || variant->visit_count || !loop->length || loop->graph.has_failed ||
      trips <= trips_per_graph(loop) || settings.fuse == FUSE_NEVER)
    return false;
  size_t steady = variant->sizes.steady;
  for (const struct step *step = loop + 1; step <= loop + loop->length; step++) {
    if (step->kind != STEP_RUN || MAX(step->groups[0], MAX(step->groups[1], step->groups[2])) >= steady)
      return false;
    for (size_t k = 0; k < step->call.count; k++)
      if (step->operands[k].source == FROM_NUMBER && (size_t)step->operands[k].index >= steady)
        return false;
  }
  return true;
}

static bool is_skipped(const struct call *call) {
  return call->groups[0] < 1 || call->groups[1] < 1 || call->groups[2] < 1;
}

static void describe_call(struct text *text, const struct call *call) {
  text_append(text, call->groups, sizeof call->groups);
  for (const struct argument *each = call->arguments; each < call->arguments + call->count && !is_skipped(call); each++)
    if (each->bytes)
      text_append(text, each->bytes, each->size);
    else
      text_append(text, &each->place, sizeof each->place);
}

static int launch_trips(const void *argument) {
  const struct step *loop = argument;
  for (int64_t trip = 0; trip < trips_per_graph(loop); trip++)
    for (const struct step *step = loop + 1; step <= loop + loop->length; step++)
      TRY(is_skipped(&step->call) ? 0 : backend->run(&step->call));
  return 0;
}

void graph_free(struct graph *graph) {
  if (graph->handle)
    backend->discard(graph->handle);
  text_free(&graph->calls);
  *graph = (struct graph){0};
}

int replay_trips(struct step *loop, int64_t *turn, int64_t stop, uint64_t *launches) {
  static struct text calls;
  struct graph *graph = &loop->graph;
  uint64_t per_trip = 0;
  calls.size = 0;
  for (const struct step *step = loop + 1; step <= loop + loop->length; step++) {
    describe_call(&calls, &step->call);
    per_trip += !is_skipped(&step->call);
  }
  if (calls.size != graph->calls.size || memcmp(calls.data, graph->calls.data, calls.size)) {
    graph_free(graph);
    text_append(&graph->calls, calls.data, calls.size);
  }
  graph->launches += (double)(stop - *turn) * (double)per_trip;
  if (!graph->handle && (graph->launches >= LEAST_LAUNCHES || settings.fuse >= FUSE_EAGERLY))
    graph->has_failed = backend->record(launch_trips, loop, &graph->handle);
  for (int64_t trips = trips_per_graph(loop); graph->handle && stop - *turn >= trips; *turn += trips) {
    TRY(backend->replay(graph->handle));
    *launches += (uint64_t)trips * per_trip;
  }
  return 0;
}
