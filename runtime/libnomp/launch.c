/* Run a variant's steps, with its scratch memory and its unmapped constants and results.

   All launches share one workspace on the device, which the in-order queue makes safe. It holds a
   variant's scratch buffers and then its staged results. */
#include "check.h"
#include "floating.h"
#include "journal.h"
#include "rows.h"
#include "sequences.h"
#include "settings.h"

enum { SLOT_ALIGNMENT = 256, LARGEST_DIRECT = 1024 };

static struct {
  void *buffer, *ticket;
  size_t capacity;
} workspace;

void workspace_free(void) {
  faults_free();
  visit_free();
  if (workspace.buffer)
    backend->release(workspace.buffer);
  if (workspace.ticket)
    backend->release(workspace.ticket);
  memset(&workspace, 0, sizeof workspace);
}

int workspace_reserve(const struct kernel *kernel) {
  if (kernel->workspace <= workspace.capacity)
    return 0;
  if (workspace.buffer)
    backend->release(workspace.buffer);
  workspace.buffer = NULL;
  workspace.capacity = 0;
  size_t capacity = round_up(kernel->workspace + kernel->workspace / 32, 1 << 16);
  void *buffer;
  int status = backend->allocate(capacity, false, &buffer);
  if (status)
    return fail(status, "cannot allocate %zu bytes of working memory for kernel `%s`: %s", kernel->workspace,
                kernel->signature.name, failure.message.data);
  workspace.buffer = buffer;
  workspace.capacity = capacity;
  return 0;
}

/* Never empty, so that a kernel always gets a valid pointer; capped, so that sums cannot wrap. */
static size_t slot_size(int64_t bytes) {
  return round_up((size_t)MIN(MAX(bytes, 1), (int64_t)1 << 52), SLOT_ALIGNMENT);
}

static size_t staged_size(const struct binding *binding) {
  return binding->staged.end - binding->staged.start;
}

static bool is_staged(const struct kernel *kernel, size_t k, enum residence residence) {
  return kernel->signature.parameters[k].residence == residence && !kernel->bindings[k].mapping;
}

int kernel_prepare(struct kernel *kernel) {
  TRY(kernel_choose_variant(kernel));
  const struct variant *variant = kernel->variant;
  evaluate(&variant->sizes, 0, kernel->inputs, variant->counters);
  kernel->workspace = 0;
  for (size_t k = 0; k < variant->scratch_count; k++)
    kernel->workspace += slot_size(variant->sizes.registers[variant->scratch_sizes[k]]);
  for (size_t k = 0; k < kernel->signature.count && kernel->stages && !backend->on_host; k++)
    if (is_staged(kernel, k, RESULT))
      kernel->workspace += slot_size((int64_t)staged_size(&kernel->bindings[k]));
  return 0;
}

/* The kernel's pointer, given where the first staged byte lies. */
static void point_at(struct binding *binding, struct place first) {
  if (!is_empty(binding->staged))
    first.offset -= (int64_t)(binding->staged.start - (uintptr_t)binding->pointer);
  binding->place = first;
}

static struct place first_staged(const struct binding *binding) {
  return (struct place){binding->place.buffer,
                        binding->place.offset +
                            (int64_t)(binding->staged.start - (uintptr_t)binding->pointer)};
}

/* A constant that is mapped only in part has its latest bytes in two places. */
static int current_bytes(const struct kernel *kernel, size_t k, const void **bytes) {
  struct binding *binding = &kernel->bindings[k];
  bool found = false;
  *bytes = (const void *)binding->staged.start;
  bool is_split = kernel->follows_device && mapping_overlapping(binding->staged);
  if ((is_split || !backend->on_host) && !is_empty(binding->staged) && !may_read(binding->staged))
    return fail(NOMP_USER_MAP_PTR_IS_INVALID,
                "kernel `%s` may use `%s`, but the host has no memory there\nhelp: set the pointer that leads to it",
                kernel->signature.name, kernel->signature.parameters[k].label);
  if (!is_split)
    return 0;
  free(binding->current);
  binding->current = memcpy(allocate(staged_size(binding), 1), *bytes, staged_size(binding));
  TRY(follow_device(kernel, k, binding->staged, binding->current, &found));
  *bytes = found ? binding->current : *bytes;
  return 0;
}

static int stage_constant(const struct kernel *kernel, size_t k) {
  struct binding *binding = &kernel->bindings[k];
  const void *host;
  TRY(current_bytes(kernel, k, &host));
  if (backend->on_host) {
    binding->place = (struct place){(void *)binding->pointer, (int64_t)((uintptr_t)host - binding->staged.start)};
    return 0;
  }
  size_t size = staged_size(binding);
  if (size && (size != binding->constant.size || memcmp(host, binding->constant.data, size))) {
    if (size != binding->constant.size) {
      void *buffer;
      TRY(backend->allocate(round_up(size, 16), false, &buffer));
      if (binding->constant_buffer)
        backend->release(binding->constant_buffer);
      binding->constant_buffer = buffer;
    }
    binding->constant.size = 0;
    TRY(backend->write((struct place){binding->constant_buffer, 0}, host, size, true));
    text_append(&binding->constant, host, size);
  }
  point_at(binding, (struct place){binding->constant_buffer, 0});
  return 0;
}

static int stage_result(struct binding *binding, bool direct, size_t *used, size_t *shared_used) {
  const void *host = (const void *)binding->staged.start;
  size_t size = staged_size(binding), slot = slot_size((int64_t)size);
  struct place first = {workspace.buffer, (int64_t)*used};
  *used += slot;
  binding->shared = NULL;
  if (size && direct && backend->shared && size <= LARGEST_DIRECT && *shared_used + slot <= SHARED_BYTES - FAULT_BYTES) {
    TRY(backend->shared(&binding->shared, &first));
    binding->shared += *shared_used;
    first.offset += (int64_t)*shared_used;
    *shared_used += slot;
    memcpy(binding->shared, host, size);
  } else if (size) {
    TRY(backend->write(first, host, size, false));
  }
  point_at(binding, first);
  return 0;
}

static int stage(struct kernel *kernel, size_t used) {
  size_t shared_used = 0;
  for (size_t k = 0; k < kernel->signature.count; k++) {
    const struct parameter *parameter = &kernel->signature.parameters[k];
    struct binding *binding = &kernel->bindings[k];
    bool is_result = is_staged(kernel, k, RESULT);
    if (!is_result && !is_staged(kernel, k, CONSTANT))
      continue;
    if (is_result && overlap(binding->staged, range_from((uintptr_t)binding->pointer, 0, 1)))
      memcpy(binding->value, binding->pointer, MIN(parameter->size, staged_size(binding)));
    if (!is_result)
      TRY(stage_constant(kernel, k));
    else if (backend->on_host)
      binding->place = (struct place){(void *)binding->pointer, 0};
    else
      TRY(stage_result(binding, parameter->direct && !kernel->variant->visit_count, &used, &shared_used));
  }
  return 0;
}

static int collect_results(const struct kernel *kernel) {
  bool waited = results_arrive(kernel);
  for (size_t k = 0; k < kernel->signature.count; k++) {
    const struct binding *binding = &kernel->bindings[k];
    if (!is_staged(kernel, k, RESULT) || is_empty(binding->staged))
      continue;
    void *host = (void *)binding->staged.start;
    bool written = kernel->signature.parameters[k].written;
    if (written && !binding->shared)
      TRY(device_read(host, first_staged(binding), staged_size(binding)));
    else if (!waited)
      TRY(device_sync());
    waited = true;
    if (written && binding->shared)
      memcpy(host, binding->shared, staged_size(binding));
  }
  return 0;
}

static int check_size(const struct kernel *kernel, size_t k) {
  if (kernel->variant->sizes.exact[k] == OVERFLOWED)
    return fail(NOMP_USER_INPUT_IS_INVALID, "its sizes overflow 128 bits");
  return 0;
}

/* A built-in variant does not know which arrays have no mapping. It sends a stray subscript of one here. */
static int stand_in(const struct kernel *kernel, size_t k, struct place *place) {
  const struct parameter *parameter = &kernel->signature.parameters[k];
  struct binding *binding = &kernel->bindings[k];
  if (parameter->residence != MAPPED || is_made_of_rows(parameter) || parameter->is_directory)
    return 0;
  if (!binding->stand_in)
    TRY(backend->allocate(slot_size((int64_t)parameter->size + SLOT_ALIGNMENT), true, &binding->stand_in));
  *place = (struct place){binding->stand_in, 0};
  return 0;
}

static int fill_argument(struct kernel *kernel, struct operand operand, struct argument *argument) {
  const struct variant *variant = kernel->variant;
  switch ((enum source)operand.source) {
  case FROM_BUFFER:
    argument->place = kernel->bindings[operand.index].place;
    if (!argument->place.buffer && variant->is_built_in)
      return stand_in(kernel, (size_t)operand.index, &argument->place);
    break;
  case FROM_VALUE:
    argument->bytes = kernel->bindings[operand.index].value;
    argument->size = (size_t)operand.size;
    break;
  case FROM_NUMBER:
    TRY(check_size(kernel, (size_t)operand.index));
    argument->word = (uint64_t)variant->sizes.exact[operand.index]; /* wraps, as addresses do */
    if (operand.size == 4)
      memcpy(&argument->word, &(uint32_t){(uint32_t)argument->word}, 4);
    argument->bytes = &argument->word;
    argument->size = (size_t)operand.size;
    break;
  case FROM_SCRATCH:
    argument->place = variant->scratch[operand.index];
    break;
  case FROM_TICKET:
    if (!workspace.ticket)
      TRY(backend->allocate(16, true, &workspace.ticket));
    argument->place = (struct place){workspace.ticket, 0};
    break;
  case FROM_FAULT:
    return fault_word(kernel, &argument->place);
  }
  return 0;
}

static int run(struct kernel *kernel, struct step *step) {
  struct call *call = &step->call;
  for (int axis = 0; axis < 3; axis++) {
    TRY(check_size(kernel, step->groups[axis]));
    if ((call->groups[axis] = kernel->variant->sizes.registers[step->groups[axis]]) < 1)
      return 0;
  }
  for (size_t k = 0; k < call->count; k++)
    TRY(fill_argument(kernel, step->operands[k], &call->arguments[k]));
  call->seconds = profiling ? &kernel->record->seconds : NULL;
  if (profiling && !step->auxiliary) {
    memcpy(kernel->record->groups, call->groups, sizeof call->groups);
    memcpy(kernel->record->local, call->local, sizeof call->local);
  }
  if (kernel->variant->visit_count)
    return visit_host(kernel, step);
  kernel->record->device_launches++;
  return backend->run(call);
}

static int repeat(struct kernel *kernel, struct step *loop);

static inline int perform(struct kernel *kernel, struct step *steps, size_t count) {
  for (struct step *step = steps; step < steps + count; step += 1 + step->length)
    TRY(step->kind == STEP_RUN ? run(kernel, step) : repeat(kernel, step));
  return 0;
}

static int repeat(struct kernel *kernel, struct step *loop) {
  const struct variant *variant = kernel->variant;
  TRY(check_size(kernel, loop->start));
  TRY(check_size(kernel, loop->stop));
  int64_t turn = variant->sizes.registers[loop->start], stop = variant->sizes.registers[loop->stop], trips;
  if (!__builtin_sub_overflow(stop, turn, &trips) && may_replay(variant, loop, trips)) {
    TRY(perform(kernel, loop + 1, loop->length));
    turn++;
    TRY(replay_trips(loop, &turn, stop, &kernel->record->device_launches));
  }
  for (; turn < stop; turn++) {
    int64_t goes_on = 1;
    if (loop->has_flag)
      TRY(device_read(&goes_on, variant->scratch[loop->flag], sizeof goes_on));
    if (!goes_on)
      break;
    variant->counters[loop->counter] = turn;
    evaluate(&variant->sizes, variant->sizes.steady, kernel->inputs, variant->counters);
    TRY(perform(kernel, loop + 1, loop->length));
  }
  return 0;
}

/* Before the launch, so that whoever waits for it can read why. */
static void note_not_parallel(struct record *record, const struct variant *variant) {
  record->ran_in_order = true;
  for (size_t k = 0; k < variant->slowdown_count && !record->was_called_slow; k++)
    if (variant->sizes.registers[variant->slowdowns[k].when]) {
      say(WARNINGS, "%s", variant->slowdowns[k].warning);
      record->was_called_slow = true;
    }
}

static double bytes_moved(const struct kernel *kernel, uint64_t passes) {
  const struct variant *variant = kernel->variant;
  double accessed = (double)(uint64_t)variant->sizes.registers[variant->accessed_bytes];
  return MIN(accessed, (double)passes * (double)kernel->bytes_touched);
}

static void note_in_profile(const struct kernel *kernel) {
  const struct variant *variant = kernel->variant;
  struct record *record = kernel->record;
  record->bytes += bytes_moved(kernel, 1);
  if (*variant->advice && !record->advice && (variant->waits_for_sum || !variant->sizes.registers[variant->parallel]))
    record->advice = formatted("%s", variant->advice);
}

/* A time loop goes over its arrays in each trip. The first was counted with the launch. */
static void note_later_trips(const struct kernel *kernel, const struct step *steps, size_t count, uint64_t runs) {
  uint64_t runs_per_trip = 0;
  for (const struct step *step = steps; step < steps + count; step++)
    runs_per_trip += step->kind == STEP_RUN;
  if (runs > runs_per_trip)
    kernel->record->bytes += bytes_moved(kernel, runs / runs_per_trip) - bytes_moved(kernel, 1);
}

/* A trace shows when the launch ended, so it waits for that. */
static int end_profiled(const struct kernel *kernel, double start) {
  TRY(tracing ? device_sync() : backend->end_series ? backend->end_series() : 0);
  trace_span(LAUNCHES, kernel->record->name, start, kernel->record->file, kernel->record->line, 0);
  return 0;
}

static inline int lay_out_memory(struct kernel *kernel) {
  const struct variant *variant = kernel->variant;
  TRY(kernel->workspace ? workspace_reserve(kernel) : 0);
  size_t used = 0;
  for (size_t k = 0; k < variant->scratch_count; k++) {
    variant->scratch[k] = (struct place){workspace.buffer, (int64_t)used};
    used += slot_size(variant->sizes.registers[variant->scratch_sizes[k]]);
  }
  return kernel->stages ? stage(kernel, used) : 0;
}

/* From here on the launch counts as made, even if it waits. */
static inline void note_launch(struct kernel *kernel) {
  const struct variant *variant = kernel->variant;
  for (size_t k = 0; k < kernel->signature.count; k++) {
    const struct parameter *parameter = &kernel->signature.parameters[k];
    struct mapping *mapping = kernel->bindings[k].mapping;
    if (!parameter->written || parameter->residence < MAPPED || !mapping)
      continue;
    mapping->version++;
    mapping->plain_writes += !parameter->stores_pointers;
    for (size_t j = 0; j < parameter->store_count && kernel->site && !mapping->expired; j++)
      writes_record(mapping, &kernel->bindings[k].stores[j]);
  }
  if (kernel->has_rows)
    rows_note_writes(kernel);
  kernel->has_started = true;
  kernel->record->launches++;
  if (profiling)
    note_in_profile(kernel);
  if (!variant->sizes.registers[variant->parallel])
    note_not_parallel(kernel->record, variant);
}

static inline int run_steps(struct kernel *kernel, bool is_rerun) {
  const struct variant *variant = kernel->variant;
  double start = profiling ? now() : 0;
  size_t first = is_rerun ? variant->rerun_start : 0, end = is_rerun ? variant->step_count : variant->rerun_start;
  if (variant->message_count)
    TRY(journal_open(variant));
  uint64_t runs_before = kernel->record->device_launches;
  int status = perform(kernel, variant->steps + first, end - first);
  if (profiling)
    note_later_trips(kernel, variant->steps + first, end - first, kernel->record->device_launches - runs_before);
  int ended = profiling ? end_profiled(kernel, start) : 0;
  status = status ? status : ended;
  if (status)
    return fail(status, "kernel `%s` failed: %s", kernel->signature.name, failure.message.data);
  if (variant->message_count)
    TRY(journal_close(variant, kernel->signature.name));
  return backend->on_host ? device_sync() : kernel->stages ? collect_results(kernel) : 0;
}

int kernel_run(struct kernel *kernel) {
  TRY(lay_out_memory(kernel));
  return run_steps(kernel, false);
}

static int launch(struct kernel *kernel) {
  if (may_join_sequence(kernel)) {
    note_launch(kernel);
    return sequence_add(kernel);
  }
  TRY(sequence_end());
  bool is_rerun = false;
  if (kernel->variant->rerun_start < kernel->variant->step_count)
    TRY(recall_launch(kernel, &is_rerun));
  TRY(lay_out_memory(kernel));
  note_launch(kernel);
  return run_steps(kernel, is_rerun);
}

static int bind_and_launch(struct kernel *kernel, const void *const *arguments) {
  int status = kernel_bind(kernel, arguments);
  if (!kernel->variant) {
    status = status ? status : kernel_prepare(kernel);
    kernel_end_lookup(kernel);
  }
  TRY(status);
  const struct variant *variant = kernel->variant;
  if (kernel->is_whole_loop && (variant->visit_count || !variant->sizes.registers[variant->parallel]))
    return fail(NOMP_LOOPY_CODEGEN_FAILURE, "the kernels of its sweeps may do better");
  if (settings.capture_dir && !kernel->has_rows) /* a capture follows no pointers */
    TRY(capture_launch(kernel));
  return settings.check ? check_launch(kernel, launch) : launch(kernel);
}

int kernel_launch(struct kernel *kernel, const void *const *arguments) {
  struct floating_mode mode = floating_mode();
  if (kernel->inputs[ROUNDS] != mode.rounds || kernel->inputs[TRAPS] != mode.traps)
    kernel->variant = NULL;
  kernel->inputs[ROUNDS] = mode.rounds;
  kernel->inputs[TRAPS] = mode.traps;
  if (backend->on_host || !(mode.rounds || mode.traps))
    return bind_and_launch(kernel, arguments);
  int status;
  IN_DEFAULT_MODE(status = bind_and_launch(kernel, arguments));
  return status;
}
