/* Bind a launch's arguments: read its scalars, and find the mapping behind each pointer. */
#include <inttypes.h>

#include "allocations.h"
#include "profile.h"
#include "rows.h"
#include "settings.h"

static int64_t integer_value(const void *bytes, size_t size, bool is_signed) {
  switch (size) {
  case 1:
    return is_signed ? (int64_t)*(const int8_t *)bytes : *(const uint8_t *)bytes;
  case 2:
    return is_signed ? (int64_t)*(const int16_t *)bytes : *(const uint16_t *)bytes;
  case 4:
    return is_signed ? (int64_t)*(const int32_t *)bytes : (int64_t)*(const uint32_t *)bytes;
  default:
    return *(const int64_t *)bytes;
  }
}

/* Returns whether the bytes changed. The common sizes compile to plain moves. */
static inline bool assign(void *to, const void *from, size_t size) {
  if (size == 4 ? !memcmp(to, from, 4) : size == 8 ? !memcmp(to, from, 8) : !memcmp(to, from, size))
    return false;
  memcpy(to, from, size);
  return true;
}

/* The lowest mapping in the range that can be the parameter's. */
static struct mapping *own_mapping(const struct kernel *kernel, size_t k, struct range range) {
  const struct parameter *parameter = &kernel->signature.parameters[k];
  struct range storage =
      range_from((uintptr_t)kernel->bindings[k].pointer, parameter->storage[0], parameter->storage[1]);
  if (parameter->has_storage && is_empty(storage))
    return NULL;
  for (struct mapping *mapping; (mapping = mapping_lowest(range)); range.start = mapping->host.end)
    if (!mapping->expired && (!parameter->has_storage || mapping_is_of(mapping, storage)))
      return mapping;
  return NULL;
}

static size_t holder_of(const struct parameter *parameter) { return parameter->is_array ? 1 : parameter->holder; }

int follow_device(const struct kernel *kernel, size_t k, struct range range, char *copy, bool *found) {
  struct range rest = range;
  for (struct mapping *mapping; (mapping = own_mapping(kernel, k, rest)); rest.start = mapping->host.end)
    TRY(writes_apply(mapping, range, holder_of(&kernel->signature.parameters[k]), copy, found));
  return 0;
}

static int read_value(const struct kernel *kernel, size_t k, const void *pointer, bool *changed) {
  struct binding *binding = &kernel->bindings[k];
  size_t size = kernel->signature.parameters[k].size;
  struct range range = {(uintptr_t)pointer, (uintptr_t)pointer + size};
  if (kernel->follows_device && (binding->pointer != pointer || binding->unmapped_epoch != mappings_epoch)) {
    binding->pointer = pointer;
    binding->mapping = own_mapping(kernel, k, range);
    binding->unmapped_epoch = binding->mapping ? 0 : mappings_epoch;
  }
  if (binding->mapping) {
    bool found;
    binding->current = memcpy(binding->current ? binding->current : allocate(size, 1), pointer, size);
    TRY(follow_device(kernel, k, range, binding->current, &found));
    pointer = binding->current;
  }
  *changed = assign(binding->value, pointer, size);
  return 0;
}

/* Reading from the device waits for it, so a field is read again only if it may have changed. */
static int read_field(const struct kernel *kernel, struct binding *binding, const void *pointer, size_t size,
                      bool *changed) {
  bool same_place = kernel->epoch == mappings_epoch && binding->pointer == pointer;
  struct range range = range_from((uintptr_t)pointer, 0, (int64_t)size);
  if (!same_place && (binding->mapping = mapping_holding(range)) && binding->mapping->expired)
    binding->mapping = NULL;
  binding->pointer = pointer;
  const struct mapping *mapping = binding->mapping;
  *changed = !same_place;
  if (!mapping && !may_read(range)) {
    memset(binding->value, 0, size);
  } else if (!mapping) {
    *changed |= assign(binding->value, pointer, size);
  } else if (!same_place || mapping->exposed || mapping->version != binding->field_version) {
    TRY(device_read(binding->value, place_of(mapping, (uintptr_t)pointer), size));
    binding->field_version = mapping->version;
    *changed = true;
  }
  return 0;
}

static int read_arguments(struct kernel *kernel, const void *const *arguments, bool *stale) {
  for (size_t k = 0; k < kernel->signature.count; k++) {
    const struct parameter *parameter = &kernel->signature.parameters[k];
    struct binding *binding = &kernel->bindings[k];
    bool changed;
    if (parameter->residence == BY_VALUE) {
      const void *before = binding->pointer;
      TRY(read_value(kernel, k, arguments[k], &changed));
      *stale |= binding->mapping && binding->pointer != before;
    } else if (parameter->residence == FIELD) {
      TRY(read_field(kernel, binding, arguments[k], parameter->size, &changed));
    } else {
      if (binding->pointer != arguments[k]) {
        *stale = true;
        /* The touched ranges are worked out first, and may depend on it, as in `p ? p[i] : 0`. */
        inputs_of(kernel, k)[ADDRESS] = (int64_t)(uintptr_t)arguments[k];
      }
      binding->pointer = arguments[k];
      continue;
    }
    if (changed && parameter->integer)
      inputs_of(kernel, k)[VALUE] =
          integer_value(binding->value, parameter->size, parameter->integer == SIGNED);
    *stale |= changed && (parameter->integer || parameter->jit);
  }
  return 0;
}

static void describe_elements(struct range range, uintptr_t pointer, size_t element_size) {
  int64_t size = (int64_t)MAX(element_size, 1);
  int64_t start = (int64_t)(range.start - pointer), end = (int64_t)(range.end - pointer);
  text_printf(&failure.message, "[%" PRId64 ", %" PRId64 ")", start / size - (start % size < 0),
              end / size + (end % size > 0));
}

static int report_unmapped(const struct kernel *kernel, size_t k, struct range touched) {
  const struct parameter *parameter = &kernel->signature.parameters[k];
  uintptr_t pointer = (uintptr_t)kernel->bindings[k].pointer;
  bool ambiguous;
  const struct mapping *nearest = mapping_overlapping(touched);
  if (!nearest && !is_empty(touched))
    nearest = mapping_for(pointer, touched, &ambiguous);
  int status =
      fail(NOMP_USER_MAP_PTR_IS_INVALID, "kernel `%s` uses `%s`", kernel->signature.name, parameter->label);
  if (parameter->line && kernel->site)
    text_printf(&failure.message, " (line %d)", parameter->line);
  if (!is_empty(touched)) {
    text_printf(&failure.message, " at elements ");
    describe_elements(touched, pointer, parameter->size);
  }
  if (!pointer) {
    text_printf(&failure.message, ", but it is a null pointer");
  } else if (nearest) {
    text_printf(&failure.message, ", but its mapping holds only ");
    describe_elements(nearest->host, pointer, parameter->size);
    text_printf(&failure.message, "\nhelp: check the loop's bounds, or map the whole range in one `update`");
  } else {
    text_printf(&failure.message,
                ", but it is not mapped\nhelp: put `#pragma nomp update(to: %s[start, end])` "
                "before the loop, or `alloc` if the kernel only writes it",
                parameter->label);
  }
  return status;
}

static int resolve_array(struct kernel *kernel, size_t k, struct range certain, struct range possible,
                         bool derived) {
  struct binding *binding = &kernel->bindings[k];
  uintptr_t pointer = (uintptr_t)binding->pointer;
  if (!is_empty(certain))
    return (binding->mapping = mapping_holding(certain)) ? 0 : report_unmapped(kernel, k, certain);
  if (!pointer || (derived && is_empty(possible)))
    return 0;
  bool ambiguous;
  binding->mapping = mapping_for(pointer, possible, &ambiguous);
  if (ambiguous)
    return fail(
        NOMP_USER_MAP_PTR_IS_INVALID,
        "`%s` is mapped in separate pieces, and kernel `%s` may use more than one\nhelp: map one range "
        "that covers all that the kernel uses",
        kernel->signature.parameters[k].label, kernel->signature.name);
  return binding->mapping || is_empty_base(pointer) ? 0 : report_unmapped(kernel, k, (struct range){0, 0});
}

static int resolve_staged(struct kernel *kernel, size_t k, struct range range) {
  struct binding *binding = &kernel->bindings[k];
  struct mapping *mapping = own_mapping(kernel, k, range);
  if (mapping && mapping == mapping_holding(range)) {
    binding->mapping = mapping;
    return 0;
  }
  bool is_result = kernel->signature.parameters[k].residence == RESULT;
  if (!is_empty(range) && (!binding->pointer || (is_result && mapping)))
    return report_unmapped(kernel, k, range);
  binding->staged = range;
  kernel->stages = true;
  return 0;
}

static struct range range_in(const struct kernel *kernel, size_t k, const size_t ends[2]) {
  const int64_t *registers = kernel->signature.ranges.registers;
  return range_from((uintptr_t)kernel->bindings[k].pointer, registers[ends[0]], registers[ends[1]]);
}

struct reach reach_of(const struct kernel *kernel, size_t k, const struct use *use) {
  const struct parameter *parameter = &kernel->signature.parameters[k];
  const struct binding *binding = &kernel->bindings[k];
  uintptr_t pointer = (uintptr_t)binding->pointer;
  bool derived = kernel->signature.ranges.registers[use->derived];
  struct range range = derived ? range_in(kernel, k, use->possible) : ALL_MEMORY;
  /* Of plain numbers with no known range or length, only the first is more than a guess. */
  if (parameter->declared)
    range = common(range, range_from(pointer, 0, (int64_t)parameter->declared));
  else if (!derived)
    range = (struct range){pointer, use->part_count ? UINTPTR_MAX : pointer + parameter->size};
  if (binding->mapping)
    range = common(range, binding->mapping->host);
  /* A struct with a flexible member has no neighbours. */
  size_t last = use->part_count ? (size_t)use->parts[2 * use->part_count - 1] : 0;
  size_t element = last > parameter->size ? 2 * last : parameter->size;
  return (struct reach){range, range_in(kernel, k, use->certain), pointer, element, use->part_count, use->parts};
}

/* The `mapped` input of an array that is used where it lies. Its range is only a bound, and beyond the array there
   may be no memory. A kernel must then load nothing that the program would not. */
static int64_t in_place_kind(struct range range, struct range certain) {
  struct range pages = {certain.start & -(uintptr_t)SMALLEST_PAGE, ((certain.end - 1) | (SMALLEST_PAGE - 1)) + 1};
  return (!is_empty(certain) && covers(pages, range)) || is_unbroken(range) ? MAPPED_IN_PLACE : MAPPED_WITH_HOLES;
}

static int resolve(struct kernel *kernel, size_t k) {
  const struct parameter *parameter = &kernel->signature.parameters[k];
  struct binding *binding = &kernel->bindings[k];
  uintptr_t pointer = (uintptr_t)binding->pointer;
  bool derived = kernel->signature.ranges.registers[parameter->touched.derived] || parameter->residence != MAPPED;
  struct range certain = range_in(kernel, k, parameter->touched.certain);
  struct range possible = derived ? range_in(kernel, k, parameter->touched.possible) : (struct range){0, 0};
  binding->mapping = NULL;
  binding->staged = (struct range){0, 0};
  TRY(parameter->residence == MAPPED ? resolve_array(kernel, k, certain, possible, derived)
                                     : resolve_staged(kernel, k, possible));
  const struct mapping *mapping = binding->mapping;
  int64_t *inputs = inputs_of(kernel, k);
  inputs[ADDRESS] = (int64_t)(pointer + (mapping ? mapping->shift : 0));
  inputs[IS_MAPPED] = mapping && mapping->is_in_place ? in_place_kind(mapping->host, certain) : !!mapping;
  inputs[MAPPING_START] = mapping ? (int64_t)(mapping->host.start - pointer) : 0;
  inputs[MAPPING_END] = mapping ? (int64_t)(mapping->host.end - pointer) : 0;
  binding->place = mapping ? place_of(mapping, pointer) : (struct place){0};
  if (mapping)
    kernel->bytes_touched += overlap(mapping->host, derived ? possible : mapping->host) *
                             (size_t)(parameter->read + parameter->written);
  if (mapping && parameter->residence == RESULT)
    memset(binding->value, 0, parameter->size);
  for (size_t j = 0; mapping && j < parameter->store_count; j++)
    binding->stores[j] = reach_of(kernel, k, &parameter->stores[j]);
  return 0;
}

int kernel_derive_ranges(struct kernel *kernel, const void *const *arguments) {
  bool stale = true;
  int status = read_arguments(kernel, arguments, &stale);
  kernel->epoch = 0;
  kernel->inputs[THREADS] = settings.threads;
  evaluate(&kernel->signature.ranges, 0, kernel->inputs, NULL);
  return status;
}

static bool is_passed_by_address(const struct parameter *parameter) {
  return parameter->residence >= MAPPED && !is_made_of_rows(parameter) && !parameter->is_directory;
}

/* Whether parameter `m` may reach some of `bytes`, which are those of parameter `k`. */
static bool may_reach(const struct kernel *kernel, size_t m, const struct use *use, size_t k, struct range bytes) {
  const struct parameter *one = &kernel->signature.parameters[k], *other = &kernel->signature.parameters[m];
  const struct mapping *mapping = kernel->bindings[m].mapping;
  struct reach reach = reach_of(kernel, m, use);
  /* A range is only an upper bound, and C lets no type but `char` alias a number of another size. */
  size_t size = bytes.end - bytes.start;
  if (!reach.part_count && size <= 8 && other->size != size && other->size != 1)
    return false;
  if (one->is_array && !reach_meets(reach_of(kernel, k, &one->touched), reach.range))
    return false;
  /* A temporary mapping was made from that bound, so it may cover the array's neighbours. */
  if (mapping && mapping->is_temporary)
    return !one->is_array && reach_meets_value(reach, bytes, 0);
  if (mapping && one->residence != FIELD && !own_mapping(kernel, k, bytes))
    return false;
  return reach_meets_value(reach, bytes, holder_of(one));
}

/* The compiler allows for mapped arrays that overlap. Anything else it takes to have one name. */
static int check_aliases(const struct kernel *kernel) {
  const struct signature *signature = &kernel->signature;
  for (size_t k = 0; k < signature->count; k++) {
    const struct parameter *one = &signature->parameters[k];
    const struct binding *binding = &kernel->bindings[k];
    bool is_value = one->residence < MAPPED, is_written = one->written && !is_value;
    if (one->residence == MAPPED || (!is_value && one->is_array && binding->mapping) || !binding->pointer)
      continue;
    struct range bytes = is_value ? range_from((uintptr_t)binding->pointer, 0, (int64_t)one->size)
                                  : reach_of(kernel, k, &one->touched).range;
    for (size_t m = 0; m < signature->count; m++) {
      const struct parameter *other = &signature->parameters[m];
      if (m == k || !is_passed_by_address(other))
        continue;
      bool meets = is_written && may_reach(kernel, m, &other->touched, k, bytes);
      for (size_t j = 0; j < other->store_count; j++)
        meets |= may_reach(kernel, m, &other->stores[j], k, bytes);
      if (meets)
        return fail(NOMP_USER_MAP_PTR_IS_INVALID,
                    "kernel `%s` %s `%s`%s, but may %s it through `%s`\nhelp: use one name for it",
                    signature->name, is_written ? "changes" : "reads", one->label, is_written ? "" : " once",
                    is_written ? "also use" : "change", other->label);
    }
  }
  return 0;
}

/* Fill in what `resolve` would, had the array a mapping of its own memory. False if its range is not known. */
static bool resolve_in_place(struct kernel *kernel, size_t k, size_t declared, struct range *range) {
  const struct parameter *parameter = &kernel->signature.parameters[k];
  struct binding *binding = &kernel->bindings[k];
  uintptr_t pointer = (uintptr_t)binding->pointer;
  bool derived = kernel->signature.ranges.registers[parameter->touched.derived];
  struct range possible = range_in(kernel, k, parameter->touched.possible);
  *range = declared ? range_from(pointer, 0, (int64_t)declared) : possible;
  if (!pointer || is_empty(*range) || !(declared || derived))
    return false;
  struct range certain = range_in(kernel, k, parameter->touched.certain);
  if (overlap(certain, *range) < size_of(certain)) /* an error, which `resolve` reports */
    return false;
  int64_t *inputs = inputs_of(kernel, k);
  inputs[ADDRESS] = (int64_t)pointer;
  inputs[IS_MAPPED] = in_place_kind(*range, declared ? *range : certain);
  inputs[MAPPING_START] = (int64_t)(range->start - pointer);
  inputs[MAPPING_END] = (int64_t)(range->end - pointer);
  binding->mapping = NULL;
  binding->staged = (struct range){0, 0};
  binding->place = (struct place){(void *)pointer, 0};
  kernel->bytes_touched +=
      overlap(*range, derived ? possible : *range) * (size_t)(parameter->read + parameter->written);
  return true;
}

/* Whether no two parameters share bytes that the kernel may write. */
static bool lie_apart(const struct signature *signature, const struct range *ranges) {
  for (size_t k = 0; k < signature->count; k++) {
    if (!signature->parameters[k].written || signature->parameters[k].residence < MAPPED)
      continue;
    for (size_t m = 0; m < signature->count; m++)
      if (m != k && !is_empty(common(ranges[k], ranges[m])))
        return false;
  }
  return true;
}

static bool resolve_all_in_place(struct kernel *kernel, const void *const *arguments,
                                 const unsigned long long *sizes) {
  const struct signature *signature = &kernel->signature;
  struct range ranges[signature->count + 1];
  kernel->stages = false;
  kernel->bytes_touched = 0;
  kernel->inputs[THREADS] = settings.threads;
  evaluate(&signature->ranges, 0, kernel->inputs, NULL);
  for (size_t k = 0; k < signature->count; k++) {
    const struct parameter *parameter = &signature->parameters[k];
    if (parameter->residence < MAPPED)
      ranges[k] = (struct range){(uintptr_t)arguments[k], (uintptr_t)arguments[k] + parameter->size};
    else if (parameter->residence != MAPPED && !resolve(kernel, k))
      ranges[k] = kernel->bindings[k].staged;
    else if (parameter->residence != MAPPED || !resolve_in_place(kernel, k, sizes[k], &ranges[k]))
      return false;
  }
  return lie_apart(signature, ranges);
}

/* Whole arrays are bound for any values of the integers. The profile wants each launch's own ranges. */
static bool has_same_whole_arrays(const struct kernel *kernel, const void *const *arguments,
                                  const unsigned long long *sizes, bool *resized) {
  bool is_same = !kernel->stages && !profiling;
  for (size_t k = 0; k < kernel->signature.count; k++) {
    int residence = kernel->signature.parameters[k].residence;
    if (residence == MAPPED)
      *resized |= sizes[k] && sizes[k] != (unsigned long long)inputs_of(kernel, k)[MAPPING_END];
    if (residence != BY_VALUE)
      is_same &= kernel->bindings[k].pointer == arguments[k] && (sizes[k] || residence == FIELD);
  }
  return is_same && !*resized;
}

bool kernel_bind_in_place(struct kernel *kernel, const void *const *arguments, const unsigned long long *sizes) {
  if (!backend->on_host || settings.check || settings.capture_dir || kernel->has_rows || has_mappings())
    return false;
  bool was_bound = kernel->epoch == mappings_epoch && kernel->is_in_place && kernel->variant;
  bool stale = !was_bound;
  bool is_same = was_bound && has_same_whole_arrays(kernel, arguments, sizes, &stale);
  bool is_read = !read_arguments(kernel, arguments, &stale);
  if (stale || !is_read) {
    kernel->variant = NULL;
    kernel->is_in_place = is_read && (is_same || resolve_all_in_place(kernel, arguments, sizes));
    kernel->epoch = kernel->is_in_place ? mappings_epoch : 0;
  }
  return kernel->is_bound = kernel->is_in_place;
}

int kernel_bind(struct kernel *kernel, const void *const *arguments) {
  if (kernel->is_bound) {
    kernel->is_bound = false;
    return 0;
  }
  bool stale = kernel->epoch != mappings_epoch || !kernel->variant || kernel->has_rows || kernel->is_in_place;
  kernel->is_in_place = false;
  int status = read_arguments(kernel, arguments, &stale);
  if (!status && !stale)
    return 0;
  kernel->variant = NULL;
  kernel->epoch = 0;
  TRY(status);
  kernel->stages = false;
  kernel->bytes_touched = 0;
  kernel->inputs[THREADS] = settings.threads;
  evaluate(&kernel->signature.ranges, 0, kernel->inputs, NULL);
  if (kernel->has_rows)
    TRY(rows_bind(kernel));
  for (size_t k = 0; k < kernel->signature.count; k++)
    if (is_passed_by_address(&kernel->signature.parameters[k]))
      TRY(resolve(kernel, k));
  TRY(check_aliases(kernel));
  kernel->epoch = mappings_epoch;
  return 0;
}
