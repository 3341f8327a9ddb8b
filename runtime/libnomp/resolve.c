/* Bind a launch's arguments: read its scalars, and find the mapping behind each pointer. */
#include <inttypes.h>

#include "kernels.h"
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

/* Reading from the device waits for it, so a field is read again only if it may have changed. */
static int read_field(const struct kernel *kernel, struct binding *binding, const void *pointer, size_t size,
                      bool *changed) {
  bool same_place = kernel->epoch == mappings_epoch && binding->pointer == pointer;
  if (!same_place)
    binding->mapping = mapping_holding(range_from((uintptr_t)pointer, 0, (int64_t)size));
  binding->pointer = pointer;
  const struct mapping *mapping = binding->mapping;
  *changed = !same_place;
  if (!pointer) {
    memset(binding->value, 0, size);
  } else if (!mapping) {
    *changed |= assign(binding->value, pointer, size);
  } else if (!same_place || mapping->exposed || mapping->version != binding->field_version) {
    TRY(backend->read(binding->value, place_of(mapping, (uintptr_t)pointer), size));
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
      changed = assign(binding->value, arguments[k], parameter->size);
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
  if ((binding->mapping = mapping_holding(range)))
    return 0;
  bool is_result = kernel->signature.parameters[k].residence == RESULT;
  if (!is_empty(range) && (!binding->pointer || (is_result && mapping_overlapping(range))))
    return report_unmapped(kernel, k, range);
  binding->staged = range;
  kernel->stages = true;
  return 0;
}

static int resolve(struct kernel *kernel, size_t k) {
  const struct parameter *parameter = &kernel->signature.parameters[k];
  const int64_t *registers = kernel->signature.ranges.registers;
  struct binding *binding = &kernel->bindings[k];
  uintptr_t pointer = (uintptr_t)binding->pointer;
  bool derived = registers[parameter->derived] || parameter->residence != MAPPED;
  struct range certain =
      range_from(pointer, registers[parameter->certain[0]], registers[parameter->certain[1]]);
  struct range possible = {0, 0};
  if (derived)
    possible = range_from(pointer, registers[parameter->possible[0]], registers[parameter->possible[1]]);
  binding->mapping = NULL;
  binding->staged = (struct range){0, 0};
  TRY(parameter->residence == MAPPED ? resolve_array(kernel, k, certain, possible, derived)
                                     : resolve_staged(kernel, k, possible));
  const struct mapping *mapping = binding->mapping;
  int64_t *inputs = inputs_of(kernel, k);
  inputs[ADDRESS] = (int64_t)(pointer + (mapping ? mapping->shift : 0));
  inputs[IS_MAPPED] = mapping != NULL;
  inputs[MAPPING_START] = mapping ? (int64_t)(mapping->host.start - pointer) : 0;
  inputs[MAPPING_END] = mapping ? (int64_t)(mapping->host.end - pointer) : 0;
  binding->place = mapping ? place_of(mapping, pointer) : (struct place){0};
  if (mapping)
    kernel->bytes_touched += overlap(mapping->host, derived ? possible : mapping->host) *
                             (size_t)(parameter->read + parameter->written);
  if (mapping && parameter->residence == RESULT)
    memset(binding->value, 0, parameter->size);
  return 0;
}

int kernel_survey(struct kernel *kernel, const void *const *arguments) {
  bool stale = true;
  int status = read_arguments(kernel, arguments, &stale);
  kernel->epoch = 0;
  kernel->inputs[0] = settings.threads;
  evaluate(&kernel->signature.ranges, 0, kernel->inputs, NULL);
  return status;
}

/* A field is read once, at launch, so the kernel must not change it through another pointer. */
static int check_fields(const struct kernel *kernel) {
  const struct signature *signature = &kernel->signature;
  for (size_t k = 0; k < signature->count; k++) {
    const struct parameter *field = &signature->parameters[k];
    struct range bytes = range_from((uintptr_t)kernel->bindings[k].pointer, 0, (int64_t)field->size);
    for (size_t m = 0; field->residence == FIELD && m < signature->count; m++) {
      const struct parameter *array = &signature->parameters[m];
      const int64_t *registers = signature->ranges.registers;
      if (array->residence < MAPPED || !array->written || array->size != field->size)
        continue;
      uintptr_t pointer = (uintptr_t)kernel->bindings[m].pointer;
      if (registers[array->derived] &&
          overlap(bytes, range_from(pointer, registers[array->possible[0]], registers[array->possible[1]])))
        return fail(NOMP_USER_MAP_PTR_IS_INVALID,
                    "kernel `%s` reads `%s` once, but may change it through `%s`\nhelp: use one name for it",
                    signature->name, field->label, array->label);
    }
  }
  return 0;
}

int kernel_bind(struct kernel *kernel, const void *const *arguments) {
  bool stale = kernel->epoch != mappings_epoch || !kernel->variant;
  int status = read_arguments(kernel, arguments, &stale);
  if (!status && !stale)
    return 0;
  kernel->variant = NULL;
  kernel->epoch = 0;
  TRY(status);
  kernel->stages = false;
  kernel->bytes_touched = 0;
  kernel->inputs[0] = settings.threads;
  evaluate(&kernel->signature.ranges, 0, kernel->inputs, NULL);
  for (size_t k = 0; k < kernel->signature.count; k++)
    if (kernel->signature.parameters[k].residence >= MAPPED)
      TRY(resolve(kernel, k));
  TRY(check_fields(kernel));
  kernel->epoch = mappings_epoch;
  return 0;
}
