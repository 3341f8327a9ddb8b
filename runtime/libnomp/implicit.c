/* Launch a directive's kernel, mapping for its duration the arrays that no clause has mapped.

   The CPU uses them where they are. Elsewhere a derived range may reach beyond the array, so of such a
   range only the bytes that the kernel changed are copied back. */
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"
#include "directives.h"
#include "kernels.h"

struct loan {
  const struct parameter *parameter;
  uintptr_t pointer;
  struct range range;
  bool is_exact; /* all of the range belongs to the array */
  struct mapping *mapping;
  char *before;
};

static bool exists(struct range range) {
  uintptr_t first = range.start & ~((uintptr_t)sysconf(_SC_PAGESIZE) - 1);
  return !msync((void *)first, range.end - first, MS_ASYNC);
}

static bool is_mapped(uintptr_t pointer) {
  return mapping_holding(range_from(pointer, 0, 1)) || mapping_has_base(pointer);
}

/* Returns false if the array is neither mapped nor movable. The range stays empty if nothing need move. */
static bool plan_loan(const struct kernel *kernel, struct loan *loan, size_t declared, bool *touches_mapped) {
  const struct parameter *parameter = loan->parameter;
  const int64_t *registers = kernel->signature.ranges.registers;
  uintptr_t pointer = loan->pointer;
  struct range whole = range_from(pointer, 0, (int64_t)declared), possible = whole;
  struct range certain =
      range_from(pointer, registers[parameter->certain[0]], registers[parameter->certain[1]]);
  bool derived = registers[parameter->derived];
  if (derived)
    possible = range_from(pointer, registers[parameter->possible[0]], registers[parameter->possible[1]]);
  if (declared)
    possible = (struct range){MAX(possible.start, whole.start), MIN(possible.end, whole.end)};
  if (is_mapped(pointer) || mapping_holding(possible) || mapping_overlapping(certain) ||
      mapping_overlapping(whole))
    return *touches_mapped = true;
  if (parameter->residence != MAPPED || !pointer || (derived && is_empty(possible)))
    return true;
  loan->range = possible;
  loan->is_exact = declared || (certain.start == possible.start && certain.end == possible.end);
  return !is_empty(possible) && !mapping_overlapping(possible) &&
         (loan->is_exact || backend->on_host || exists(possible));
}

/* Arrays that overlap share one mapping, so that the kernel sees them overlap. */
static struct range joined(const struct loan *loans, size_t count, struct range range) {
  for (size_t k = 0; k < count; k++)
    if (overlap(range, loans[k].range) &&
        overlap(range, loans[k].range) < loans[k].range.end - loans[k].range.start)
      return joined(
          loans, count,
          (struct range){MIN(range.start, loans[k].range.start), MAX(range.end, loans[k].range.end)});
  return range;
}

static int lend(struct loan *loans, size_t count, struct loan *loan) {
  struct mapping *mapping = mapping_holding(loan->range);
  size_t size = loan->range.end - loan->range.start;
  if (!mapping) {
    struct range range = joined(loans, count, loan->range);
    if (backend->on_host)
      loan->mapping = mapping_adopt(range, (struct place){(void *)range.start, 0});
    else
      TRY(mapping_create(loan->parameter->label, range, false, &loan->mapping));
    mapping = loan->mapping;
  }
  mapping_link(mapping, loan->pointer);
  if (backend->on_host)
    return 0;
  if (!loan->is_exact && loan->parameter->written)
    loan->before = allocate(2, size);
  return mapping_transfer(mapping, loan->range, NOMP_TO);
}

/* After all uploads, since arrays may overlap. */
static int remember(const struct loan *loan) {
  struct place place = place_of(mapping_holding(loan->range), loan->range.start);
  return backend->read(loan->before, place, loan->range.end - loan->range.start);
}

static int give_back(const struct loan *loan) {
  struct mapping *mapping = mapping_holding(loan->range);
  if (!loan->before)
    return mapping_transfer(mapping, loan->range, NOMP_FROM);
  size_t size = loan->range.end - loan->range.start;
  char *after = loan->before + size, *host = (char *)loan->range.start;
  TRY(backend->read(after, place_of(mapping, loan->range.start), size));
  if (mapping->shadow)
    flow_reaches_host(mapping->shadow->flow);
  for (size_t k = 0; k < size; k++)
    if (after[k] != loan->before[k])
      host[k] = after[k];
  return 0;
}

static int launch_on_loan(struct kernel *kernel, const void *const *arguments, struct loan *loans) {
  size_t count = kernel->signature.count;
  for (struct loan *loan = loans; loan < loans + count; loan++)
    if (!is_empty(loan->range))
      TRY(lend(loans, count, loan));
  for (const struct loan *loan = loans; loan < loans + count; loan++)
    if (loan->before)
      TRY(remember(loan));
  TRY(kernel_launch(kernel, arguments));
  for (const struct loan *loan = loans; loan < loans + count && !backend->on_host; loan++)
    if (!is_empty(loan->range) && loan->parameter->written)
      TRY(give_back(loan));
  return 0;
}

static int report_unmovable(struct kernel *kernel, const char *label, bool may_stay, const char *mapped) {
  if (!may_stay)
    return fail(NOMP_USER_MAP_PTR_IS_INVALID,
                "`%s` is not on the device, and the part of it that this region uses cannot be derived\n"
                "help: name that part in a data clause, as `%s[0:n]`",
                label, label);
  if (mapped)
    return fail(NOMP_USER_MAP_PTR_IS_INVALID,
                "this loop uses `%s`, which is mapped, and `%s`, which is not and whose range cannot be "
                "derived\nhelp: map `%s` too",
                mapped, label, label);
  if (!kernel->stayed_on_host)
    say(WARNINGS, "%s:%d: warning: this loop stays on the host: the range of `%s` cannot be derived; map it",
        kernel->site->file, kernel->site->line, label);
  kernel->stayed_on_host = true;
  return 0;
}

static int launch_moving(struct kernel *kernel, const void *const *arguments, const unsigned long long *sizes,
                         bool may_stay, int *ran) {
  size_t count = kernel->signature.count;
  const char *unmovable = NULL, *mapped = NULL;
  TRY(kernel_survey(kernel, arguments));
  struct loan *loans = allocate(count, sizeof *loans);
  for (size_t k = 0; k < count; k++) {
    const struct parameter *parameter = &kernel->signature.parameters[k];
    bool touches_mapped = false;
    loans[k] = (struct loan){.parameter = parameter, .pointer = (uintptr_t)arguments[k]};
    if (parameter->residence >= MAPPED && !plan_loan(kernel, &loans[k], sizes[k], &touches_mapped))
      unmovable = parameter->label;
    mapped = touches_mapped ? parameter->label : mapped;
  }
  *ran = !unmovable;
  int status = unmovable ? report_unmovable(kernel, unmovable, may_stay, mapped)
                         : launch_on_loan(kernel, arguments, loans);
  for (size_t k = 0; k < count; k++) {
    if (loans[k].mapping)
      mapping_drop(loans[k].mapping);
    free(loans[k].before);
  }
  free(loans);
  return status;
}

static int launch(const struct nomp_site *site, const void *const *arguments, const unsigned long long *sizes,
                  int launching, int *ran) {
  struct kernel *kernel;
  TRY(kernel_at(site, &kernel));
  bool moves = false;
  for (size_t k = 0; k < kernel->signature.count && launching & nomp_moves; k++)
    moves |= kernel->signature.parameters[k].residence == MAPPED && !is_mapped((uintptr_t)arguments[k]);
  int status = moves ? launch_moving(kernel, arguments, sizes, launching & nomp_may_stay, ran)
                     : kernel_launch(kernel, arguments);
  if (status || !*ran)
    kernel_end_lookup(kernel);
  return status || !(launching & nomp_waits && windows_are_open) ? status : backend->sync();
}

int nomp_directive_launch(const struct nomp_site *site, const volatile void *const *arguments,
                          const unsigned long long *sizes, int launching) {
  int ran = 1;
  IN_SESSION(site->file, site->line, launch(site, (const void *const *)arguments, sizes, launching, &ran));
  return ran;
}

void nomp_directive_on_host(const char *file, int line, const char *label, const volatile void *pointer) {
  int saved = pragma_enter(), status = 0;
  if (backend && is_mapped((uintptr_t)pointer))
    status = fail(NOMP_USER_MAP_PTR_IS_INVALID,
                  "this code stays on the host, but it uses `%s`, which is mapped to the device\n"
                  "help: fix what the compiler's warning names, or end the mapping first",
                  label);
  pragma_leave(status, file, line, saved);
}
