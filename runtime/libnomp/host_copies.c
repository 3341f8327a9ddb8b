/* A plain `parallel for` uses the host's copy of what OpenMP mapped, so those mappings are hidden from it.

   A device copy is blank until something writes it. OpenMP leaves its values open, so it takes those that
   such a loop gives the host's copy. Where the two copies do part ways, the program gets a warning. */
#include <search.h>

#include "check.h"
#include "directives.h"

bool openmp_has_mappings;
static bool has_blanks_to_fill;

void openmp_owns(struct mapping *mapping) { openmp_has_mappings = mapping->openmp.is_owner = true; }

static int compare_texts(const void *a, const void *b) { return strcmp(a, b); }

void warn_once(const char *file, int line, char *message) {
  static void *said;
  char *text = line ? formatted("%s:%d: warning: %s", file, line, message)
                    : formatted("%s: warning: %s", file, message);
  if (*(char **)tsearch(text, &said, compare_texts) == text)
    say(WARNINGS, "%s", text);
  else
    free(text);
  free(message);
}

void note_host_use(struct mapping *mapping, const char *file, int line, const char *label, bool reads,
                   bool writes) {
  if (mapping->openmp.hosted) /* the device's bytes stand in the host's place */
    return;
  if (is_blank(mapping)) {
    has_blanks_to_fill |= mapping->openmp.awaits_host |= writes;
    return;
  }
  if (reads && mapping->version != mapping->openmp.agreed)
    warn_once(file, line,
              formatted("this loop reads the host's `%s`, and the device's copy is newer\n"
                        "help: put `target update from` before it, or make it a `target` loop",
                        label));
  if (writes)
    mapping->openmp.host_write = line;
}

void note_device_use(struct mapping *mapping, const char *file, int line, const char *label) {
  const struct declared *variable = mapping->openmp.declared;
  const char *host = (const char *)mapping->host.start;
  size_t size = mapping->host.end - mapping->host.start;
  if (mapping->openmp.host_write)
    warn_once(file, line,
              formatted("this uses the device's `%s`, but the loop on line %d wrote the host's copy\n"
                        "help: put `target update to` after that loop, or make it a `target` loop",
                        label, mapping->openmp.host_write));
  else if (variable && (variable->initial ? memcmp(host, variable->initial, size)
                                          : *host || memcmp(host, host + 1, size - 1)))
    warn_once(file, line,
              formatted("`%s` is `declare target`, so the device has its initial value, not the host's\n"
                        "help: put `#pragma omp target update to(%s)` after the host changes it",
                        label, label));
  mapping->openmp.host_write = 0;
  mapping->openmp.declared = NULL;
}

void note_reads(const struct kernel *kernel, const void *const *arguments) {
  for (size_t k = 0; k < kernel->signature.count; k++) {
    const struct parameter *parameter = &kernel->signature.parameters[k];
    if (parameter->residence == BY_VALUE)
      continue;
    struct mapping *mapping = mapping_holding(range_from((uintptr_t)arguments[k], 0, 1));
    if (mapping && (parameter->read || parameter->residence == FIELD))
      note_device_use(mapping, kernel->site->file, kernel->site->line, parameter->label);
    else if (mapping)
      mapping->openmp.declared = NULL;
  }
}

int fill_blank_copies(void) {
  struct range rest = {0, UINTPTR_MAX};
  for (struct mapping *each; has_blanks_to_fill && (each = mapping_lowest(rest));) {
    if (each->openmp.awaits_host && is_blank(each) && host_has(each->host)) {
      TRY(mapping_transfer(each, each->host, NOMP_TO));
      each->openmp.blank = each->openmp.agreed = each->version;
    }
    each->openmp.awaits_host = false;
    rest.start = each->host.end;
  }
  has_blanks_to_fill = false;
  return 0;
}

/* The bytes that a launch may use through a parameter, as far as they are known. */
struct range parameter_reach(const struct kernel *kernel, size_t k, uintptr_t pointer, size_t declared) {
  const struct parameter *parameter = &kernel->signature.parameters[k];
  const int64_t *registers = kernel->signature.ranges.registers;
  struct range whole = range_from(pointer, 0, (int64_t)declared);
  if (parameter->residence == BY_VALUE || !pointer)
    return (struct range){0, 0};
  if (parameter->residence == FIELD)
    return range_from(pointer, 0, (int64_t)parameter->size);
  if (!registers[parameter->touched.derived] && parameter->residence == MAPPED) {
    bool ambiguous;
    const struct mapping *mapping = mapping_for(pointer, (struct range){0, 0}, &ambiguous);
    return declared || !mapping ? whole : mapping->host;
  }
  struct range possible =
      range_from(pointer, registers[parameter->touched.possible[0]], registers[parameter->touched.possible[1]]);
  return declared ? (struct range){MAX(possible.start, whole.start), MIN(possible.end, whole.end)} : possible;
}

static void note_parameter(const struct kernel *kernel, size_t k, struct range rest) {
  const struct parameter *parameter = &kernel->signature.parameters[k];
  bool is_field = parameter->residence == FIELD;
  for (struct mapping *each; (each = mapping_lowest(rest)); rest.start = each->host.end)
    if (each->openmp.is_owner)
      note_host_use(each, kernel->site->file, kernel->site->line, parameter->label,
                    is_field || parameter->read, !is_field && parameter->written);
}

static void hide_range(struct range rest, struct hidden **hidden) {
  for (struct mapping *each; (each = mapping_lowest(rest)); rest.start = each->host.end)
    if (each->openmp.is_owner)
      mapping_hide(each, hidden);
}

int hide_device_copies(struct kernel *kernel, const void *const *arguments, const unsigned long long *sizes,
                       struct hidden **hidden) {
  const struct signature *signature = &kernel->signature;
  struct hidden *fields = NULL; /* the ranges of the arrays may depend on them */
  for (size_t k = 0; k < signature->count; k++)
    if (signature->parameters[k].residence == FIELD)
      hide_range(parameter_reach(kernel, k, (uintptr_t)arguments[k], 0), &fields);
  int status = kernel_derive_ranges(kernel, arguments);
  mappings_reveal(fields);
  TRY(status);
  for (size_t k = 0; k < signature->count; k++)
    note_parameter(kernel, k, parameter_reach(kernel, k, (uintptr_t)arguments[k], sizes[k]));
  for (size_t k = 0; k < signature->count; k++) {
    uintptr_t pointer = (uintptr_t)arguments[k];
    bool ambiguous;
    if (signature->parameters[k].residence == BY_VALUE)
      continue;
    hide_range(parameter_reach(kernel, k, pointer, sizes[k]), hidden);
    hide_range(range_from(pointer, 0, (int64_t)sizes[k]), hidden);
    for (struct mapping *each;
         (each = mapping_for(pointer, (struct range){0, 0}, &ambiguous)) && each->openmp.is_owner;)
      mapping_hide(each, hidden);
  }
  return 0;
}
