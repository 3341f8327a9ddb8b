/* Follow the launches of the current sequence, and hold them back while it looks like one that is fused.

   A sequence ends when anything else is done to the device, or when one of its launches comes again. If all of them
   then come again with the very same arguments, they are only counted, as further periods. */
#include "sequences.h"

#include <pthread.h>

#include "floating.h"

/* One work group of a GPU can do `TINY_BYTES`, and `BRIEF_BYTES` take no longer to run than to launch. */
enum { TINY_BYTES = 1 << 17, BRIEF_BYTES = 1 << 24 };
enum { MOST_PERIODS = 64, MOST_BRIEF_PERIODS = 257 }; /* one trip is made before a graph is replayed */
/* In seconds. */
static const double PER_LAUNCH = 3e-6, PER_CPU_BYTE = 1 / 30e9, PER_GPU_BYTE = 1 / 2e12;

static struct member members[MOST_MEMBERS];
static struct {
  struct pattern *pattern; /* NULL if there is no sequence */
  size_t started;          /* the other members wait */
  int64_t periods;         /* if not 0, all the members wait this many times over, and then the first `extra` */
  size_t extra;
  size_t echo; /* the length of the sequence before, while this one has been just like it */
  size_t bytes;
  double saving;
  unsigned flushing;
} sequence;

/* `launcher` is the first thread to launch. How several threads take turns is chance, so a second stops it all. */
static _Atomic pthread_t launcher;
_Atomic bool sequence_is_open; /* or a failure of the last one is `unreported` */
static bool is_stopped, is_starting;
static struct {
  int status;
  char *message;
} unreported;

static size_t length(void) { return sequence.pattern ? sequence.pattern->length : 0; }

static bool is_array(const struct parameter *parameter) {
  return parameter->residence == MAPPED || parameter->residence == CONSTANT;
}

/* Whether only libnomp can reach its device memory. A copy that is kept on the device is lent to each launch. */
static bool is_private(const struct mapping *mapping) {
  if (mapping->is_temporary)
    return mapping->adopted && !backend->on_host;
  return !mapping->exposed && !mapping->adopted && !mapping->window && !is_window(mapping);
}

bool suits_sequence(const struct kernel *kernel) {
  const struct signature *signature = &kernel->signature;
  const struct variant *variant = kernel->variant;
  if (!kernel->stored.size || kernel->is_in_place || signature->count > MOST_PARAMETERS)
    return false;
  if (is_stopped || settings.fuse == FUSE_NEVER || settings.check || settings.capture_dir)
    return false;
  if (!variant->sweep_kinds[0] && !variant->sweep_kinds[1])
    return false;
  if (kernel->inputs[ROUNDS] || kernel->inputs[TRAPS] || variant->visit_count || variant->tests_subscripts ||
      variant->rerun_start < variant->step_count || !variant->sizes.registers[variant->parallel])
    return false;
  for (size_t k = 0; k < signature->count; k++) {
    const struct parameter *parameter = &signature->parameters[k];
    const struct mapping *mapping = kernel->bindings[k].mapping;
    if (is_array(parameter) ? !mapping || !is_private(mapping)
                            : parameter->size > LARGEST_VALUE || (parameter->residence == RESULT && mapping))
      return false;
  }
  return true;
}

static const int64_t *member_inputs(const struct member *member, size_t k) {
  return member->inputs + LAUNCH_INPUTS + k * INPUTS_PER_PARAMETER;
}

static void save(struct member *member, struct kernel *kernel) {
  member->kernel = kernel;
  member->variant = kernel->variant;
  member->workspace = kernel->workspace;
  member->bytes_touched = kernel->bytes_touched;
  member->stages = kernel->stages;
  memcpy(member->inputs, kernel->inputs,
         (LAUNCH_INPUTS + kernel->signature.count * INPUTS_PER_PARAMETER) * sizeof *kernel->inputs);
  for (size_t k = 0; k < kernel->signature.count; k++) {
    member->bindings[k] = kernel->bindings[k];
    member->bindings[k].value = member->values[k];
    if (!is_array(&kernel->signature.parameters[k]))
      memcpy(member->values[k], kernel->bindings[k].value, kernel->signature.parameters[k].size);
  }
}

static bool is_same_place(struct place a, struct place b) { return a.buffer == b.buffer && a.offset == b.offset; }

static bool has_same_arrays(const struct member *member, const struct kernel *kernel) {
  bool is_same = member->kernel == kernel;
  for (size_t k = 0; is_same && k < kernel->signature.count; k++)
    is_same = !is_array(&kernel->signature.parameters[k]) ||
              is_same_place(member->bindings[k].place, kernel->bindings[k].place);
  return is_same;
}

static bool is_identical(const struct member *member, const struct kernel *kernel) {
  const struct signature *signature = &kernel->signature;
  bool is_same = has_same_arrays(member, kernel) && member->variant == kernel->variant && !kernel->stages &&
                 !memcmp(member->inputs, kernel->inputs,
                         (LAUNCH_INPUTS + signature->count * INPUTS_PER_PARAMETER) * sizeof *kernel->inputs);
  for (size_t k = 0; is_same && k < signature->count; k++)
    is_same = is_array(&signature->parameters[k]) ||
              !memcmp(member->values[k], kernel->bindings[k].value, signature->parameters[k].size);
  return is_same;
}

static int run_member(struct member *member) {
  struct kernel *kernel = member->kernel, then = *kernel;
  struct variant *variant = then.variant = member->variant;
  then.bindings = member->bindings;
  then.inputs = member->inputs;
  then.workspace = member->workspace;
  then.stages = member->stages;
  evaluate(&variant->sizes, 0, then.inputs, variant->counters);
  int status = kernel_run(&then);
  if (kernel->variant == variant) /* its latest launch counts on the sizes being its own */
    evaluate(&variant->sizes, 0, kernel->inputs, variant->counters);
  return status;
}

static int run_fused(struct pattern *pattern, struct form *form, int64_t periods, bool *has_run) {
  struct kernel *fused = form->state == WANTED ? fused_bind(form, members, pattern->length, periods) : NULL;
  *has_run = fused;
  return fused ? kernel_run(fused) : 0;
}

/* Run the pattern's members once, with the longest start of them that has a fused form. */
static int run_once(struct pattern *pattern) {
  struct pattern *start = pattern;
  while (start && start->once.state != WANTED)
    start = start->parent;
  bool has_run = false;
  if (start) {
    int status = run_fused(start, &start->once, 0, &has_run);
    pattern_note_use(start, &start->once, has_run);
    TRY(status);
  }
  for (size_t k = has_run ? start->length : 0; k < pattern->length; k++)
    TRY(run_member(&members[k]));
  return 0;
}

static int run_waiting(void) {
  struct pattern *pattern = sequence.pattern;
  bool has_run = false;
  if (pattern->repeated.state == WANTED) {
    int status = sequence.periods > 1 ? run_fused(pattern, &pattern->repeated, sequence.periods, &has_run) : 0;
    pattern_note_use(pattern, &pattern->repeated, has_run);
    TRY(status);
  }
  for (int64_t period = 0; !has_run && period < MAX(sequence.periods, 1); period++)
    TRY(run_once(pattern));
  for (size_t k = 0; k < sequence.extra; k++)
    TRY(run_member(&members[k]));
  return 0;
}

/* In the floating-point mode that they were launched in. */
static int start_waiting(void) {
  if (sequence.started)
    return 0;
  struct floating_mode mode = floating_mode();
  int status;
  is_starting = true;
  if (mode.rounds || mode.traps || mode.flushing != sequence.flushing)
    IN_DEFAULT_MODE(status = (set_flushing(sequence.flushing), run_waiting()));
  else
    status = run_waiting();
  is_starting = false;
  sequence.started = length();
  return status;
}

static int close_sequence(void) {
  struct pattern *pattern = sequence.pattern;
  if (!pattern)
    return 0;
  int status = start_waiting();
  if (pattern->parent)
    pattern_credit(pattern, &pattern->once, sequence.saving, members[length() - 1].stages);
  memset(&sequence, 0, sizeof sequence);
  sequence_is_open = false;
  return status;
}

int end_open_sequence(void) {
  if (is_starting)
    return 0;
  if (!unreported.status)
    return close_sequence();
  int status = fail(unreported.status, "%s", unreported.message);
  free(unreported.message);
  unreported.status = 0;
  sequence_is_open = false;
  return status;
}

void sequence_end_quietly(void) {
  if (is_starting || !sequence.pattern)
    return;
  bool is_lost = backend->was_reset && backend->was_reset(); /* with all that its launches would change */
  sequence.started = is_lost ? length() : sequence.started;
  int status = close_sequence();
  if (status) {
    unreported.status = status;
    sequence_is_open = true;
    unreported.message = formatted("%s", failure.message.data);
  }
}

bool sequence_is_starting(void) { return is_starting && !is_stopped; }

void sequences_stop(void) {
  sequence_end_quietly();
  is_stopped = true;
}

bool is_in_sequence(void) { return sequence_is_open && pthread_equal(launcher, pthread_self()); }

void sequences_forget(void) {
  memset(&sequence, 0, sizeof sequence);
  sequence_is_open = unreported.status;
  patterns_forget();
}

static struct range mapped_range(const int64_t *inputs) {
  return range_from((uintptr_t)inputs[ADDRESS], inputs[MAPPING_START], inputs[MAPPING_END]);
}

/* How a launch stands to the members so far. */
struct relation {
  uint64_t shape;
  size_t arrays, shared_arrays;
  bool fits;
};

/* The compiler tells arrays apart by their host addresses, so one address must have one place on the device. */
static void relate_array(struct relation *relation, const struct kernel *kernel, size_t k) {
  const int64_t *inputs = inputs_of(kernel, k);
  struct range range = mapped_range(inputs);
  struct place place = kernel->bindings[k].place;
  size_t twin = 0;
  for (const struct member *member = members; member < members + length(); member++)
    for (size_t m = 0; m < member->kernel->signature.count; m++) {
      const int64_t *other = member_inputs(member, m);
      if (!is_array(&member->kernel->signature.parameters[m]) || !overlap(range, mapped_range(other)))
        continue;
      struct place moved = {place.buffer, place.offset + (other[ADDRESS] - inputs[ADDRESS])};
      relation->fits &= is_same_place(moved, member->bindings[m].place) && range.start == mapped_range(other).start &&
                        range.end == mapped_range(other).end;
      if (!twin && other[ADDRESS] == inputs[ADDRESS])
        twin = 1 + (size_t)(member - members) * MOST_PARAMETERS + m;
    }
  relation->shape = mixed(relation->shape, twin);
  relation->arrays++;
  relation->shared_arrays += twin > 0;
}

static bool shares_kind(const struct variant *variant) {
  for (size_t which = 0; which < COUNT(variant->sweep_kinds); which++) {
    bool is_shared = variant->sweep_kinds[which];
    for (size_t k = 0; k < length(); k++)
      is_shared &= members[k].variant->sweep_kinds[which] == variant->sweep_kinds[which];
    if (is_shared)
      return true;
  }
  return false;
}

static struct relation relate(const struct kernel *kernel) {
  struct relation relation = {.shape = (uint64_t)__builtin_clzll(kernel->bytes_touched | TINY_BYTES) / 3};
  relation.fits = sequence.pattern && length() < MOST_MEMBERS && kernel->inputs[THREADS] == members->inputs[THREADS] &&
                  shares_kind(kernel->variant);
  for (size_t k = 0; k < kernel->signature.count; k++)
    if (is_array(&kernel->signature.parameters[k]))
      relate_array(&relation, kernel, k);
  return relation;
}

static double seconds_for(size_t bytes) {
  return (double)bytes * (strcmp(device.type, "cpu") ? PER_GPU_BYTE : PER_CPU_BYTE);
}

static bool is_brief(void) {
  return !backend->on_host && sequence.bytes <= (backend->record ? BRIEF_BYTES : TINY_BYTES) * length();
}

/* Brief launches gain by sharing one launch or a graph, and the sweeps of a stencil by sharing one pass over memory. */
static int begin_next_period(void) {
  struct pattern *pattern = sequence.pattern;
  size_t count = length();
  if (sequence.echo == count && (is_brief() || count > 1))
    pattern_credit(pattern, &pattern->repeated, PER_LAUNCH * (double)count + seconds_for(sequence.bytes) / 2, false);
  TRY(close_sequence());
  sequence.echo = count;
  return 0;
}

static int count_repeat(void) {
  if (++sequence.extra < length())
    return 0;
  sequence.extra = 0;
  return ++sequence.periods < (is_brief() ? MOST_BRIEF_PERIODS : MOST_PERIODS) ? 0 : close_sequence();
}

static bool comes_again(const struct kernel *kernel) {
  for (size_t k = 0; k < length(); k++)
    if (has_same_arrays(&members[k], kernel))
      return true;
  return false;
}

static int run_now(struct kernel *kernel) {
  is_starting = true;
  int status = kernel_run(kernel);
  is_starting = false;
  return status;
}

static int append(struct kernel *kernel, struct relation relation) {
  size_t at = length();
  struct pattern *pattern = !at && is_slight(kernel) ? NULL : pattern_after(sequence.pattern, kernel, relation.shape);
  if (!pattern) {
    TRY(close_sequence());
    return run_now(kernel);
  }
  if (at >= sequence.echo || !is_identical(&members[at], kernel))
    sequence.echo = 0;
  save(&members[at], kernel);
  sequence.pattern = pattern;
  sequence.bytes += kernel->bytes_touched;
  if (at)
    sequence.saving += PER_LAUNCH + seconds_for(kernel->bytes_touched * relation.shared_arrays / MAX(relation.arrays, 1));
  sequence_is_open = true;
  bool waits = pattern->wanted_below || pattern->repeated.state == WANTED;
  if (sequence.started || (!at && !waits)) {
    sequence.started++;
    TRY(run_now(kernel));
  } else if (!waits) {
    TRY(start_waiting());
  }
  return kernel->stages ? close_sequence() : 0; /* the host needs its result */
}

int sequence_add(struct kernel *kernel) {
  unsigned flushing = floating_mode().flushing;
  launcher = launcher ? launcher : pthread_self();
  is_stopped = !pthread_equal(launcher, pthread_self());
  if (is_stopped || unreported.status || flushing != sequence.flushing)
    TRY(sequence_end());
  if (is_stopped)
    return run_now(kernel);
  bool may_repeat = sequence.pattern && !sequence.started && sequence.pattern->repeated.state == WANTED;
  if (may_repeat && is_identical(&members[sequence.extra], kernel)) {
    sequence.periods = MAX(sequence.periods, 1);
    return count_repeat();
  }
  if (sequence.periods)
    TRY(close_sequence());
  else if (comes_again(kernel))
    TRY(begin_next_period());
  struct relation relation = relate(kernel);
  if (sequence.pattern && !relation.fits) {
    TRY(close_sequence());
    relation = relate(kernel);
  }
  sequence.flushing = flushing;
  return append(kernel, relation);
}
