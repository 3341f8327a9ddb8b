/* The entry points of watched host code; see nomp_watch.h. */
#include <errno.h>
#include <printf.h>
#include <stdarg.h>

#include "allocations.h"
#include "economy.h"
#include "kept.h"

int nomp_watchers, nomp_open_regions;
__thread int watching;
static __thread bool is_watcher;

#define UNDER_LOCK(call)                                                                                     \
  do {                                                                                                       \
    int saved_errno = pragma_enter();                                                                        \
    pragma_leave(call, "nomp", 0, saved_errno);                                                              \
  } while (0)

void watch_if_needed(void) {
  bool is_needed = watching & nomp_keeps && (keeps_any() || (watching & nomp_in_region && mapped_bytes));
  if (is_needed != is_watcher)
    __atomic_add_fetch(&nomp_watchers, is_needed ? 1 : -1, __ATOMIC_RELAXED);
  is_watcher = is_needed;
}

static int set_watching(int next) {
  int before = watching, regions = !!(next & nomp_in_region) - !!(before & nomp_in_region);
  if (keeps_any() && before & ~next)
    UNDER_LOCK(kept_flush());
  if (regions)
    __atomic_add_fetch(&nomp_open_regions, regions, __ATOMIC_RELAXED);
  watching = next;
  watch_if_needed();
  return before;
}

int nomp_watch_begin(int modes) { return set_watching(watching | modes); }

int nomp_watch_resume(void) { return nomp_watch_begin(watching & nomp_in_region ? nomp_keeps : 0); }

void nomp_watch_end(const int *before) {
  if (*before != watching)
    set_watching(*before);
}

/* A library may be loaded while other threads run, so the table never moves. */
static void (*watched[1 << 12])(void);

static size_t slot_of(void (*function)(void)) {
  size_t slot = (uintptr_t)function * 0x9e3779b97f4a7c15u >> 52;
  while (watched[slot] && watched[slot] != function)
    slot = (slot + 1) % COUNT(watched);
  return slot;
}

void nomp_watch_register(void (*function)(void)) {
  static size_t count;
  if (count < COUNT(watched) / 2) /* the others cost a transfer at each call */
    watched[slot_of(function)] = function, count++;
}

int nomp_watch_pause(void (*callee)(void)) {
  if (!(watching & nomp_keeps) || (callee && watched[slot_of(callee)]))
    return watching;
  return set_watching(watching & ~nomp_keeps);
}

void nomp_watch_touch(unsigned long address, unsigned long size, int writes) {
  struct range range = range_from(address, 0, (int64_t)size);
  if (is_watcher && needs_lock_to_touch(range, writes))
    UNDER_LOCK(kept_touch(range, writes));
}

int nomp_watch_has_pointer(unsigned long address) {
  int saved_errno = errno;
  bool is_there = may_read(range_from(address, 0, sizeof(void *)));
  probe_expire();
  errno = saved_errno;
  if (is_there)
    nomp_watch_touch(address, sizeof(void *), 0);
  return is_there;
}

/* Of the stack, only announced variables are kept, but any part may be mapped. */
static struct range reach_of_library(uintptr_t pointer) {
  return is_on_stack(pointer) && !mapped_bytes ? known_object_at(pointer) : allocation_around(pointer);
}

static int pass(uintptr_t pointer, int access) {
  struct range block = access == nomp_frees ? heap_block_at(pointer) : (struct range){0, 0};
  if (is_empty(block))
    return access == nomp_frees ? kept_flush() : kept_touch(reach_of_library(pointer), access == nomp_writes);
  kept_discard(block);
  return 0;
}

void nomp_watch_pass(unsigned long pointer, int access) {
  if (is_watcher && pointer)
    UNDER_LOCK(pass(pointer, access));
}

void nomp_watch_pass_all(const struct nomp_passed *passed, unsigned long count) {
  for (size_t k = 0; k < count; k++)
    nomp_watch_pass(passed[k].pointer, (int)passed[k].access);
}

void nomp_watch_format(const char *format, va_list list) {
  nomp_watch_pass((uintptr_t)format, nomp_reads);
  size_t count = is_watcher && format ? parse_printf_format(format, 0, NULL) : 0;
  int *types = allocate(count + 1, sizeof *types);
  if (count)
    parse_printf_format(format, count, types);
  va_list rest;
  va_copy(rest, list);
  for (const int *type = types; type < types + count; type++)
    if (*type & PA_FLAG_PTR || *type == PA_STRING || *type == PA_WSTRING)
      nomp_watch_pass((uintptr_t)va_arg(rest, void *), *type & PA_FLAG_PTR ? nomp_writes : nomp_reads);
    else if (*type == (PA_DOUBLE | PA_FLAG_LONG_DOUBLE))
      (void)va_arg(rest, long double);
    else if (*type == PA_DOUBLE)
      (void)va_arg(rest, double);
    else
      (void)va_arg(rest, long); /* any integer or pointer takes one word */
  va_end(rest);
  free(types);
}

/* A `longjmp` may have ended some of them, so each must still agree with its `scope`. The table is on the
   heap, since static TLS is scarce in a library that Python loads. */
enum { MOST_LOCALS = 40 };
static __thread struct local {
  const struct nomp_scope *scope;
  struct range range;
} *locals;
static __thread size_t local_count;

int nomp_watch_local(struct nomp_scope *local, unsigned long address, unsigned long size) {
  if (local_count == MOST_LOCALS)
    return 0;
  locals = locals ? locals : reallocate(NULL, MOST_LOCALS, sizeof *locals);
  *local = (struct nomp_scope){(const void *)address, size};
  locals[local_count++] = (struct local){local, range_from(address, 0, (int64_t)size)};
  return 1;
}

void nomp_watch_local_end(const struct nomp_scope *local) {
  for (size_t k = local_count; k-- > 0;)
    if (locals[k].scope == local) {
      memmove(&locals[k], &locals[k + 1], (--local_count - k) * sizeof *locals);
      break;
    }
  if (!local_count)
    free(locals), locals = NULL;
  if (keeps_any())
    UNDER_LOCK((kept_discard(range_from((uintptr_t)local->variable, 0, (int64_t)local->size)), 0));
}

struct range known_object_at(uintptr_t address) {
  if (!is_on_stack(address))
    return named_object_at(address);
  for (size_t k = local_count; k-- > 0;) {
    const struct local *each = &locals[k];
    if (overlap(each->range, range_from(address, 0, 1)) && is_on_stack((uintptr_t)each->scope) &&
        (uintptr_t)each->scope->variable == each->range.start &&
        each->scope->size == each->range.end - each->range.start)
      return each->range;
  }
  return (struct range){0, 0};
}

int nomp_watch_launch(const struct nomp_site *site, const volatile void *const *arguments,
                      const unsigned long long *sizes, int launching, double work) {
  bool may_move = launching & nomp_is_found && work > 0 && backend && !backend->on_host;
  launching |= may_move && has_been_wasteful(site, work) ? nomp_prefers_host : 0;
  if (watching & nomp_in_region && (is_watcher || !(launching & nomp_prefers_host) || mapped_bytes))
    return launch_directive(site, arguments, sizes, launching | nomp_is_in_region | nomp_moves | nomp_waits, work);
  if (launching & nomp_may_stay)
    return 0;
  nomp_pragma_launch(site, arguments);
  return 1;
}

int nomp_watch_loop(const struct nomp_site *site, const volatile void *const *arguments,
                    const unsigned long long *sizes, int launching, double work) {
  bool may_move = work > 0 && backend && !backend->on_host && !mapped_bytes && !settings.check;
  launching |= may_move && has_been_wasteful(site, work) ? nomp_prefers_host : 0;
  if (launching & nomp_prefers_host && !keeps_any())
    return 0;
  return launch_directive(site, arguments, sizes, launching, may_move ? work : 0);
}
