/* Launch a directive's kernel, mapping for its duration the arrays that no clause has mapped.

   The CPU uses them where they are. Elsewhere a derived range may reach beyond the array, so of such a
   range only the bytes that the kernel changed are copied back. An array with no derived range and no declared
   size is taken to be all of its allocation, in the same way. */
#include "allocations.h"
#include "check.h"
#include "kept.h"
#include "rows.h"

struct implicit_map {
  const struct parameter *parameter;
  uintptr_t pointer;
  struct range range;
  bool is_exact;    /* all of the range belongs to the array */
  bool is_doubtful; /* the array may go on beyond the range, so its subscripts must be tested */
  struct mapping *mapping;
  char *before;
};

static bool is_mapped(uintptr_t pointer) {
  mappings_drop_expired(range_from(pointer, 0, 1));
  return mapping_holding(range_from(pointer, 0, 1)) || mapping_has_base(pointer);
}

/* Returns false if the array is neither mapped nor movable. The range stays empty if nothing need move. */
static bool plan_map(const struct kernel *kernel, struct implicit_map *map, size_t declared,
                     bool *touches_mapped) {
  const struct parameter *parameter = map->parameter;
  const int64_t *registers = kernel->signature.ranges.registers;
  uintptr_t pointer = map->pointer;
  struct range whole = range_from(pointer, 0, (int64_t)declared), possible = whole;
  struct range certain =
      range_from(pointer, registers[parameter->touched.certain[0]], registers[parameter->touched.certain[1]]);
  bool derived = registers[parameter->touched.derived];
  if (derived)
    possible = range_from(pointer, registers[parameter->touched.possible[0]],
                          registers[parameter->touched.possible[1]]);
  if (declared)
    possible = (struct range){MAX(possible.start, whole.start), MIN(possible.end, whole.end)};
  mappings_drop_expired(possible);
  mappings_drop_expired(whole);
  if (is_mapped(pointer) || mapping_holding(possible) || mapping_overlapping(certain) ||
      mapping_overlapping(whole)) {
    *touches_mapped = !is_only_kept(is_empty(certain) ? possible : certain);
    return true;
  }
  if (parameter->residence != MAPPED || !pointer || (derived && is_empty(possible)))
    return true;
  map->range = possible;
  map->is_exact = declared || (certain.start == possible.start && certain.end == possible.end);
  bool is_left_alone = backend->on_host && !settings.check; /* the checks read all of a range */
  return !is_empty(possible) && !mapping_overlapping(possible) &&
         (is_left_alone || (map->is_exact ? may_read(possible) : host_has(possible)));
}

static void keep_clear_of(struct implicit_map *map, uintptr_t inside, struct range other) {
  if (!overlap(map->range, other) || overlap(other, range_from(inside, 0, 1)))
    return;
  map->range = other.start < inside ? (struct range){other.end, map->range.end}
                                    : (struct range){map->range.start, other.start};
  map->is_doubtful = true;
}

/* For an array that `plan_map` could not move. Returns false if the host has no memory there. */
static bool plan_allocation(const struct kernel *kernel, struct implicit_map *maps, struct implicit_map *map,
                            const unsigned long long *sizes) {
  const struct use *touched = &map->parameter->touched;
  const int64_t *registers = kernel->signature.ranges.registers;
  struct range certain = range_from(map->pointer, registers[touched->certain[0]], registers[touched->certain[1]]);
  uintptr_t inside = is_empty(certain) ? map->pointer : certain.start;
  struct range allocation = allocation_around(inside);
  map->range = is_empty(map->range) ? allocation : common(map->range, allocation);
  map->is_exact = false;
  mappings_drop_expired(map->range);
  for (struct range rest = map->range; mapping_lowest(rest); rest.start = mapping_lowest(rest)->host.end)
    keep_clear_of(map, inside, mapping_lowest(rest)->host);
  /* A pointer to the start of one variable is also the end of the one before. */
  bool may_be_end = is_empty(certain) && allocation.start == inside;
  struct range before = may_be_end ? object_at(inside - 1) : (struct range){0, 0};
  for (size_t k = 0; k < kernel->signature.count; k++) {
    const struct parameter *other = maps[k].parameter;
    size_t size = other->residence == RESULT && !other->is_array ? other->size : sizes[k];
    keep_clear_of(map, inside, range_from(maps[k].pointer, 0, (int64_t)size));
    map->is_doubtful |= other->residence >= MAPPED && (other->written || map->parameter->written) &&
                        overlap(before, range_from(maps[k].pointer, 0, 1));
  }
  return !is_empty(map->range) && !mapping_overlapping(map->range);
}

static bool meets_another(const struct implicit_map *maps, size_t count, const struct implicit_map *map) {
  for (const struct implicit_map *other = maps; other < maps + count; other++)
    if (other != map && (other->parameter->written || map->parameter->written) && overlap(other->range, map->range))
      return true;
  return false;
}

/* A bound such as that of `table[bytes[i]]` may run into the next object, which C does not let it reach. */
static void cut_to_object(const struct kernel *kernel, struct implicit_map *map) {
  const struct use *touched = &map->parameter->touched;
  const int64_t *registers = kernel->signature.ranges.registers;
  struct range certain = range_from(map->pointer, registers[touched->certain[0]], registers[touched->certain[1]]);
  struct range object = known_object_at(is_empty(certain) ? map->pointer : certain.start);
  bool is_own = is_empty(certain) ? object.start == map->pointer : covers(object, certain);
  if (is_own && overlap(object, map->range) && !covers(object, map->range)) {
    map->range = common(map->range, object);
    map->is_doubtful |= is_empty(certain);
  }
}

/* Arrays that overlap share one mapping, so that the kernel sees them overlap. */
static struct range joined(const struct implicit_map *maps, size_t count, struct range range) {
  for (size_t k = 0; k < count; k++)
    if (overlap(range, maps[k].range) &&
        overlap(range, maps[k].range) < maps[k].range.end - maps[k].range.start)
      return joined(maps, count,
                    (struct range){MIN(range.start, maps[k].range.start), MAX(range.end, maps[k].range.end)});
  return range;
}

static int map_to_device(struct implicit_map *maps, size_t count, struct implicit_map *map) {
  struct mapping *mapping = mapping_holding(map->range);
  size_t size = map->range.end - map->range.start;
  if (!mapping) {
    struct range range = joined(maps, count, map->range);
    if (backend->on_host)
      map->mapping = mapping_adopt(range, (struct place){(void *)range.start, 0});
    else
      TRY(mapping_create_mixed(map->parameter->label, range, &map->mapping));
    mapping = map->mapping;
    mapping->is_temporary = true;
    mapping->is_in_place = backend->on_host && !settings.check;
  }
  mapping->is_in_place &= !map->is_doubtful;
  mapping_link(mapping, map->pointer);
  if (backend->on_host)
    return 0;
  if (!map->is_exact && map->parameter->written)
    map->before = allocate(2, size);
  return mapping_transfer(mapping, map->range, NOMP_TO);
}

/* After all uploads, since arrays may overlap. */
static int remember(const struct implicit_map *map) {
  struct place place = place_of(mapping_holding(map->range), map->range.start);
  return device_read(map->before, place, map->range.end - map->range.start);
}

static int copy_back(const struct implicit_map *map) {
  struct mapping *mapping = mapping_holding(map->range);
  if (!map->before)
    return mapping_transfer(mapping, map->range, NOMP_FROM);
  size_t size = map->range.end - map->range.start;
  char *after = map->before + size, *host = (char *)map->range.start;
  TRY(device_read(after, place_of(mapping, map->range.start), size));
  if (mapping->shadow)
    flow_reaches_host(mapping->shadow->flow);
  merge_changes(host, map->before, after, size);
  return 0;
}

static int launch_with_maps(struct kernel *kernel, const void *const *arguments, struct implicit_map *maps) {
  size_t count = kernel->signature.count;
  for (struct implicit_map *map = maps; map < maps + count; map++)
    if (!is_empty(map->range))
      TRY(map_to_device(maps, count, map));
  for (const struct implicit_map *map = maps; map < maps + count; map++)
    if (map->before)
      TRY(remember(map));
  TRY(kernel_launch(kernel, arguments));
  for (const struct implicit_map *map = maps; map < maps + count && !backend->on_host; map++)
    if (!is_empty(map->range) && map->parameter->written)
      TRY(copy_back(map));
  /* A result may lie between the elements of an array that is only read. */
  for (size_t k = 0; k < count && !backend->on_host; k++) {
    const struct binding *binding = &kernel->bindings[k];
    bool is_result = maps[k].parameter->residence == RESULT && maps[k].parameter->written;
    if (is_result && binding->mapping && binding->mapping->is_temporary)
      TRY(mapping_transfer(binding->mapping, reach_of(kernel, k, &maps[k].parameter->touched).range,
                           NOMP_FROM));
  }
  return 0;
}

static int report_unmovable(struct kernel *kernel, const char *label, int launching, const char *mapped) {
  if (!(launching & nomp_may_stay))
    return fail(NOMP_USER_MAP_PTR_IS_INVALID,
                "`%s` is not on the device, and the part of it that this region uses cannot be derived\n"
                "help: name that part in a data clause, as `%s[0:n]`",
                label, label);
  if (mapped && !(launching & (nomp_is_target | nomp_is_found)))
    return fail(NOMP_USER_MAP_PTR_IS_INVALID,
                "this loop uses `%s`, which is mapped, and `%s`, which is not and whose range cannot be "
                "derived\nhelp: map `%s` too, with `#pragma nomp update`",
                mapped, label, label);
  if (!kernel->stayed_on_host)
    say(WARNINGS, "%s:%d: warning: this loop stays on the host: the range of `%s` cannot be derived",
        kernel->site->file, kernel->site->line, label);
  kernel->stayed_on_host = true;
  return 0;
}

static int launch_moving(struct kernel *kernel, const void *const *arguments, const unsigned long long *sizes,
                         int launching, int *ran) {
  size_t count = kernel->signature.count;
  const char *unmovable = NULL, *mapped = NULL;
  TRY(kernel_derive_ranges(kernel, arguments));
  struct implicit_map *maps = allocate(count, sizeof *maps);
  for (size_t k = 0; k < count; k++)
    maps[k] =
        (struct implicit_map){.parameter = &kernel->signature.parameters[k], .pointer = (uintptr_t)arguments[k]};
  for (size_t k = 0; k < count; k++) {
    const struct parameter *parameter = maps[k].parameter;
    bool touches_mapped = false;
    if (parameter->residence >= MAPPED && !plan_map(kernel, &maps[k], sizes[k], &touches_mapped) &&
        !plan_allocation(kernel, maps, &maps[k], sizes))
      unmovable = parameter->label;
    maps[k].is_exact &= !(launching & (nomp_is_in_region | nomp_is_host_loop) && shares_memory());
    mapped = touches_mapped ? parameter->label : mapped;
  }
  for (struct implicit_map *map = maps; map < maps + count; map++)
    if (!map->is_exact && meets_another(maps, count, map))
      cut_to_object(kernel, map);
  *ran = !unmovable;
  int status = unmovable ? report_unmovable(kernel, unmovable, launching, mapped)
                         : launch_with_maps(kernel, arguments, maps);
  for (size_t k = 0; k < count; k++) {
    if (maps[k].mapping)
      mapping_drop(maps[k].mapping);
    free(maps[k].before);
  }
  free(maps);
  return status;
}

static int run_with_arrays(const struct directive_launch *launch) {
  struct kernel *kernel = launch->kernel;
  const void *const *arguments = launch->arguments;
  if (launch->launching & nomp_moves && kernel_bind_in_place(kernel, arguments, launch->sizes))
    return kernel_launch(kernel, arguments);
  bool moves = false;
  for (size_t k = 0; k < kernel->signature.count && launch->launching & nomp_moves; k++)
    moves |= kernel->signature.parameters[k].residence == MAPPED && !is_mapped((uintptr_t)arguments[k]);
  return moves ? launch_moving(kernel, arguments, launch->sizes, launch->launching, launch->ran)
               : kernel_launch(kernel, arguments);
}

static int run(const struct directive_launch *launch) { return with_unmapped_rows(launch, run_with_arrays); }

static int run_on_host_copies(const struct directive_launch *launch) {
  struct hidden *hidden = NULL;
  int status = hide_device_copies(launch->kernel, launch->arguments, launch->sizes, &hidden);
  status = status ? status : run(launch);
  mappings_reveal(hidden);
  return status;
}

static int run_on_device_copies(const struct directive_launch *launch) {
  if (launch->launching & nomp_is_target)
    note_reads(launch->kernel, launch->arguments);
  if (!members_are_mapped)
    return run(launch);
  TRY(kernel_derive_ranges(launch->kernel, launch->arguments));
  return with_whole_structs(launch, 0, run);
}

static int run_in_dialect(const struct directive_launch *launch) {
  bool hides = launch->launching & nomp_is_host_loop && openmp_has_mappings;
  return hides ? run_on_host_copies(launch) : run_on_device_copies(launch);
}

/* A member array is copied whole, even for a launch that may never follow the pointer to its struct. */
static bool lacks_a_constant(const struct directive_launch *launch) {
  const struct signature *signature = &launch->kernel->signature;
  for (size_t k = 0; k < signature->count; k++) {
    const struct parameter *parameter = &signature->parameters[k];
    if (parameter->residence == CONSTANT &&
        !may_read(range_from((uintptr_t)launch->arguments[k], 0, (int64_t)MAX(parameter->declared, 1))))
      return true;
  }
  return false;
}

/* Nobody asked for a loop that a region found, so whatever keeps it from starting is no error. A plain OpenMP
   loop may stay if the device cannot have its code or a constant, unless that hides mapped data from it. */
static bool may_stay_after(const struct directive_launch *launch, int status) {
  bool is_plain_loop = launch->launching & nomp_is_host_loop && !mapped_bytes;
  bool is_unfit = status == NOMP_LOOPY_CODEGEN_FAILURE ||
                  (status == NOMP_USER_MAP_PTR_IS_INVALID && lacks_a_constant(launch));
  return !launch->kernel->has_started && !launch->kernel->signature.annotated &&
         (launch->launching & nomp_is_found || (is_plain_loop && is_unfit));
}

/* The first line of a failure, without a diagnostic's heading. */
static void warn_of_staying(const struct nomp_site *site) {
  const char *cause = failure.message.data, *heading = strstr(cause, ": error[");
  const char *text = heading ? strstr(heading, "]: ") : NULL;
  cause = text ? text + strlen("]: ") : cause;
  say(WARNINGS, "%s:%d: warning: this loop stays on the host: %.*s", site->file, site->line,
      (int)(text ? strcspn(cause, "\n") : strlen(cause)), cause);
}

static int run_if_possible(const struct directive_launch *launch) {
  struct kernel *kernel = launch->kernel;
  kernel->has_started = false;
  if (kernel->is_given_up && may_stay_after(launch, NOMP_LOOPY_CODEGEN_FAILURE))
    return *launch->ran = 0;
  int status = with_kept_arrays(launch, run_in_dialect);
  if (!status || !may_stay_after(launch, status))
    return status;
  if (!kernel->stayed_on_host && !(launch->launching & nomp_prefers_host))
    warn_of_staying(kernel->site);
  kernel->stayed_on_host = true;
  kernel->is_given_up = status != NOMP_USER_MAP_PTR_IS_INVALID;
  return *launch->ran = 0;
}

static int launch_at(const struct nomp_site *site, struct directive_launch *launch) {
  TRY(kernel_at(site, &launch->kernel));
  launch->kernel->follows_device |= !!(launch->launching & nomp_is_in_region);
  int status = borrow_device_memory(launch->kernel, launch->arguments);
  if (!status)
    status = run_if_possible(launch);
  return_device_memory();
  if (status || !*launch->ran)
    kernel_end_lookup(launch->kernel);
  return status || !(launch->launching & nomp_waits && windows_are_open) ? status : device_sync();
}

int launch_directive(const struct nomp_site *site, const volatile void *const *arguments,
                     const unsigned long long *sizes, int launching, double work) {
  int ran = 1;
  struct directive_launch launch = {NULL, (const void *const *)arguments, sizes, launching, &ran, work};
  if (launching & nomp_is_target)
    IN_TURN(site->file, site->line, launch_at(site, &launch));
  else
    IN_SESSION(site->file, site->line, launch_at(site, &launch));
  return ran;
}

int nomp_directive_launch(const struct nomp_site *site, const volatile void *const *arguments,
                          const unsigned long long *sizes, int launching) {
  return launch_directive(site, arguments, sizes, launching, 0);
}

void nomp_directive_on_host(const char *file, int line, const char *label, const volatile void *pointer) {
  int saved = pragma_enter(), status = 0;
  bool ambiguous;
  struct mapping *mapping =
      backend ? mapping_for((uintptr_t)pointer, (struct range){0, 0}, &ambiguous) : NULL;
  if (mapping && mapping->openmp.is_owner)
    note_host_use(mapping, file, line, label, false, is_blank(mapping));
  else if (backend && is_mapped((uintptr_t)pointer))
    status = fail(NOMP_USER_MAP_PTR_IS_INVALID,
                  "this code stays on the host, but it uses `%s`, which is mapped to the device\n"
                  "help: fix what the compiler's warning names, or end the mapping first",
                  label);
  pragma_leave(status, file, line, saved);
}
