/* A launch in watched code: find the objects that its arrays lie in, and keep those on the device. */
#include "allocations.h"
#include "copies.h"
#include "economy.h"
#include "pack.h"
#include "rows.h"

bool rows_are_kept;

static struct need need_of(const struct directive_launch *launch, size_t k) {
  const struct parameter *parameter = &launch->kernel->signature.parameters[k];
  const int64_t *registers = launch->kernel->signature.ranges.registers;
  const struct use *touched = &parameter->touched;
  uintptr_t pointer = (uintptr_t)launch->arguments[k];
  struct range used = parameter_reach(launch->kernel, k, pointer, launch->sizes[k]);
  struct range certain = range_from(pointer, registers[touched->certain[0]], registers[touched->certain[1]]);
  bool is_derived = registers[touched->derived];
  if (!pointer || (is_derived && is_empty(used)))
    return (struct need){{0, 0}, {0, 0}};
  uintptr_t inside = is_empty(certain) ? pointer : certain.start;
  bool is_local = is_on_stack(inside);
  struct range object = known_object_at(inside);
  bool may_keep = !is_local || !is_empty(object), is_bounded = !is_empty(object) || launch->sizes[k];
  if (is_empty(object))
    object = launch->sizes[k] ? range_from(pointer, 0, (int64_t)launch->sizes[k]) : certain;
  if (is_empty(used))
    used = is_bounded ? object : allocation_around(inside);
  bool fits = is_bounded ? overlap(object, used) && covers(object, certain) : covers(object, used);
  may_keep &= fits && size_of(object) >= nomp_least_kept && may_read(object);
  return (struct need){fits ? common(used, object) : used, may_keep ? object : (struct range){0, 0}};
}

/* An array that cannot be kept is moved by the launch, and so is any that its range meets. */
static int keep_all(struct need *needs, size_t count) {
  for (size_t k = 0; k < count; k++)
    for (size_t m = 0; m < count; m++)
      if (is_empty(needs[m].object) && !is_empty(needs[k].object) && overlap(needs[k].object, needs[m].used)) {
        needs[k] = (struct need){needs[k].object, {0, 0}};
        return keep_all(needs, count);
      }
  TRY(make_room());
  for (size_t k = 0; k < count; k++)
    if (!is_empty(needs[k].object))
      TRY(keep(needs[k]));
  for (size_t k = 0; k < count; k++) {
    const struct copy *copy = copy_overlapping(needs[k].used);
    if (copy && (is_empty(needs[k].object) || !covers(copy->host, needs[k].used))) {
      TRY(settle(needs[k].used, true, false));
      k = (size_t)-1;
    }
  }
  return 0;
}

static void note_writes(const struct signature *signature, const struct need *needs) {
  for (size_t k = 0; k < signature->count; k++) {
    const struct parameter *parameter = &signature->parameters[k];
    struct copy *copy = copy_overlapping(needs[k].used);
    if (copy && copy->in_launch && parameter->written) {
      copy->dirty = hull(copy->dirty, common(needs[k].used, copy->host));
      copy->small_reads = 0;
    }
  }
}

static int run_with_needs(const struct directive_launch *launch, struct need *needs, bool may_keep,
                          int (*run)(const struct directive_launch *)) {
  const struct signature *signature = &launch->kernel->signature;
  bool is_on_device = rows_are_kept, has_all = may_keep && outweighs_launch(launch->work);
  for (size_t k = 0; k < signature->count; k++) {
    uintptr_t pointer = (uintptr_t)launch->arguments[k];
    if (signature->parameters[k].residence != MAPPED || is_made_of_rows(&signature->parameters[k]))
      continue;
    struct range reach = parameter_reach(launch->kernel, k, pointer, launch->sizes[k]);
    if (pack_size() && pointer)
      TRY(pack_lend_array(need_of(launch, k).used));
    mappings_drop_expired(hull(reach, range_from(pointer, 0, 1)));
    if (mapping_has_base(pointer) || mapping_holding(range_from(pointer, 0, 1)) || mapping_holding(reach)) {
      is_on_device = true;
    } else if (may_keep) {
      needs[k] = need_of(launch, k);
      if (mapping_overlapping(needs[k].used))
        needs[k].object = (struct range){0, 0};
      const struct copy *copy = copy_overlapping(needs[k].used);
      is_on_device |= copy && (signature->parameters[k].written || overlap(copy->dirty, needs[k].used));
      has_all &= is_empty(needs[k].object) || (copy && covers(copy->host, needs[k].used));
    }
  }
  /* The host's copy of an OpenMP loop announces nothing, so running it would bring everything back. */
  is_on_device |= launch->launching & nomp_is_host_loop && keeps_any();
  if (launch->launching & nomp_prefers_host && !is_on_device && !(has_all && keeps_any()))
    return *launch->ran = 0;
  count_launch(launch->kernel->site, launch->work, launch->launching & nomp_prefers_host);
  TRY(keep_all(needs, signature->count));
  for (size_t k = 0; k < signature->count; k++) {
    const struct parameter *parameter = &signature->parameters[k];
    if (parameter->residence > MAPPED) {
      needs[k].used = parameter_reach(launch->kernel, k, (uintptr_t)launch->arguments[k], launch->sizes[k]);
      TRY(touch_copies(needs[k].used, parameter->written));
    }
  }
  for (size_t k = 0; k < signature->count; k++) {
    struct copy *copy = signature->parameters[k].residence == MAPPED ? copy_overlapping(needs[k].used) : NULL;
    if (copy)
      TRY(lend_to_launch(copy, (uintptr_t)launch->arguments[k]));
  }
  TRY(run(launch));
  if (*launch->ran)
    note_writes(signature, needs);
  return 0;
}

static int run_keeping(const struct directive_launch *launch, int (*run)(const struct directive_launch *),
                       bool *may_keep_rows) {
  const struct signature *signature = &launch->kernel->signature;
  bool may_keep = !backend->on_host && !settings.check && !openmp_has_mappings && !members_are_mapped;
  TRY(may_keep ? settle(ALL_MEMORY, false, true) : kept_flush());
  if (launch->launching & nomp_prefers_host && host_has_taken_over())
    TRY(leave_to_host());
  for (size_t k = 0; k < signature->count; k++)
    if (signature->parameters[k].residence < MAPPED)
      TRY(touch_copies(range_from((uintptr_t)launch->arguments[k], 0, (int64_t)signature->parameters[k].size),
                       false));
  bool has_rows_there = launch->launching & nomp_is_host_loop ? keeps_any() : pack_is_dirty();
  if (launch->kernel->has_rows && launch->launching & nomp_prefers_host && !has_rows_there)
    return *launch->ran = 0;
  rows_are_kept = launch->kernel->has_rows && may_keep && launch->launching & nomp_moves;
  TRY(rows_are_kept ? lend_unmapped_rows(launch, may_keep_rows)
                    : kernel_derive_ranges(launch->kernel, launch->arguments));
  struct need *needs = allocate(signature->count, sizeof *needs);
  int status = run_with_needs(launch, needs, may_keep, run);
  free(needs);
  return status;
}

int with_kept_arrays(const struct directive_launch *launch, int (*run)(const struct directive_launch *)) {
  bool has_nothing_to_keep = backend->on_host && !(launch->launching & nomp_prefers_host) && !keeps_any();
  if (!(watching & nomp_keeps) && !backend->on_host) /* so that its transfers are charged to it */
    count_launch(launch->kernel->site, launch->work, false);
  if (!(watching & nomp_keeps) || has_nothing_to_keep)
    return run(launch);
  bool may_keep_rows = true;
  is_launching = true;
  int status = run_keeping(launch, run, &may_keep_rows);
  is_launching = rows_are_kept = false;
  take_back_from_launch();
  int returned = pack_return();
  returned = returned || may_keep_rows ? returned : pack_flush();
  if (status) /* the launch may be tried again on another back end */
    kept_flush();
  watch_if_needed();
  return status ? status : returned;
}
