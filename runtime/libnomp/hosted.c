/* Run on the host a `target` region that cannot be a kernel.

   While it runs, the device's bytes stand in the host's place in every mapping that the region can reach:
   those of its variables and of `declare target`, and whatever their pointers lead to. Other mappings are
   left alone, since their host memory may be in use, or gone. */
#include <pthread.h>

#include "check.h"
#include "directives.h"

/* `bytes` is where the region finds the device's data: at the host's addresses, or in a buffer of its own
   for device memory that has none. `saved` are the host's bytes if they differ from `before`. */
struct swap {
  struct range range;
  char *bytes, *before, *saved;
  bool holds_pointers;
};

struct nomp_hosted {
  const char *file;
  int line;
  struct record *record;
  double start;
  struct swap *swaps;
  size_t count, capacity, scanned;
  int used_count;
  struct nomp_item used[];
};

static pthread_mutex_t turn = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

void target_lock(void) { pthread_mutex_lock(&turn); }

void target_unlock(void) { pthread_mutex_unlock(&turn); }

static struct mapping *mapping_behind(uintptr_t pointer) {
  bool ambiguous;
  return pointer ? mapping_for(pointer, (struct range){0, 0}, &ambiguous) : NULL;
}

/* The part of two blocks from their first difference to their last. */
static struct range differing(const char *a, const char *b, size_t size) {
  struct range found = {0, memcmp(a, b, size) ? size : 0};
  while (found.start < found.end && a[found.start] == b[found.start])
    found.start++;
  while (found.start < found.end && a[found.end - 1] == b[found.end - 1])
    found.end--;
  return found;
}

static int swap_in(struct nomp_hosted *region, struct mapping *mapping) {
  size_t size = size_of(mapping->host);
  if (mapping->openmp.hosted)
    return 0;
  if (!is_window(mapping) && !host_has(mapping->host))
    return fail(NOMP_USER_MAP_PTR_IS_INVALID,
                "this region runs on the host, but it uses mapped data whose host memory was freed\n"
                "help: keep that memory, or fix what the compiler's warning names");
  mapping->openmp.hosted = true;
  forgo_checks(mapping);
  if (region->count == region->capacity)
    region->swaps =
        reallocate(region->swaps, region->capacity = 2 * region->count + 8, sizeof *region->swaps);
  struct swap *swap = &region->swaps[region->count++];
  *swap = (struct swap){mapping->host, (char *)mapping->host.start, allocate(size, 1), NULL,
                        mapping->openmp.holds_pointers};
  double start = now();
  TRY(device_read(swap->before, mapping->first, size));
  profile_transfer(false, size, start);
  if (is_window(mapping)) {
    swap->bytes = memcpy(allocate(size, 1), swap->before, size);
  } else if (memcmp(swap->bytes, swap->before, size)) { /* so that constant data is never written */
    swap->saved = memcpy(allocate(size, 1), swap->bytes, size);
    memcpy(swap->bytes, swap->before, size);
  }
  return 0;
}

/* Any word that is an address in a mapping is taken for a pointer. */
static int follow_pointers(struct nomp_hosted *region, const char *bytes, size_t size) {
  for (size_t at = 0; at + sizeof(uintptr_t) <= size; at += sizeof(uintptr_t)) {
    uintptr_t word;
    memcpy(&word, bytes + at, sizeof word);
    struct mapping *mapping = mapping_behind(word);
    if (mapping && !is_window(mapping))
      TRY(swap_in(region, mapping));
    else if (mapping && !backend->on_host)
      return fail(
          NOMP_USER_MAP_PTR_IS_INVALID,
          "this region runs on the host, so it cannot follow a device pointer that is kept in memory\n"
          "help: copy the pointer into a local variable, and name that in `is_device_ptr`");
  }
  return 0;
}

static int follow_swapped(struct nomp_hosted *region) {
  while (region->scanned < region->count) {
    struct swap swap = region->swaps[region->scanned++];
    if (swap.holds_pointers)
      TRY(follow_pointers(region, swap.bytes, size_of(swap.range)));
  }
  return 0;
}

static int reach(struct nomp_hosted *region, struct range range, bool is_shared, bool holds_pointers) {
  struct range rest = range;
  for (struct mapping *each; is_shared && (each = mapping_lowest(rest)); rest.start = each->host.end) {
    each->openmp.holds_pointers |= holds_pointers;
    if (is_window(each))
      return 0;
    TRY(swap_in(region, each));
  }
  if (holds_pointers && range.start && host_has(range))
    TRY(follow_pointers(region, (const char *)range.start, size_of(range)));
  return follow_swapped(region);
}

static int reach_item(struct nomp_hosted *region, const struct nomp_item *item) {
  return reach(region, item_bytes(item), item->action & nomp_from, item->action & nomp_is_pointer);
}

static int begin(struct nomp_hosted *region, const char *name, const struct nomp_region *data) {
  region->record = profile_record(hash_of(name, strlen(name)), name, region->file, region->line);
  struct range range;
  for (size_t k = 0; region_piece(data, k, &range); k++)
    TRY(reach(region, range, true, false));
  for (const struct declared *each = declared_variables; each; each = each->next)
    TRY(reach_item(region, &each->item));
  for (int k = 0; k < region->used_count; k++)
    TRY(reach_item(region, &region->used[k]));
  region->start = now();
  return 0;
}

struct nomp_hosted *nomp_hosted_begin(const char *file, int line, const char *name,
                                      const struct nomp_region *data, const struct nomp_item *used,
                                      int count) {
  struct nomp_hosted *region = allocate(1, sizeof *region + (size_t)count * sizeof *used);
  region->file = file;
  region->line = line;
  for (; region->used_count < count; region->used_count++)
    region->used[region->used_count] = used[region->used_count];
  target_lock();
  IN_SESSION(file, line, begin(region, name, data));
  return region;
}

static int translate(struct nomp_hosted *region, uintptr_t *pointer) {
  struct mapping *mapping = mapping_behind(*pointer);
  if (mapping && is_window(mapping) && mapping->shift)
    mapping = mapping_behind(*pointer += mapping->shift);
  if (!mapping || (is_window(mapping) && backend->on_host))
    return 0;
  TRY(swap_in(region, mapping));
  for (const struct swap *swap = region->swaps; swap < region->swaps + region->count; swap++)
    if (swap->range.start == mapping->host.start)
      *pointer += (uintptr_t)swap->bytes - swap->range.start;
  return follow_swapped(region);
}

void *nomp_hosted_pointer(struct nomp_hosted *region, const volatile void *pointer) {
  uintptr_t address = (uintptr_t)pointer;
  if (region)
    IN_SESSION(region->file, region->line, translate(region, &address));
  return (void *)address;
}

/* The region may have stored pointers into the buffer that stands for some device memory. */
static void restore_pointers(const struct swap *buffer, char *bytes, size_t size) {
  for (size_t at = 0; at + sizeof(uintptr_t) <= size; at += sizeof(uintptr_t)) {
    uintptr_t word;
    memcpy(&word, bytes + at, sizeof word);
    if (word - (uintptr_t)buffer->bytes <= size_of(buffer->range))
      memcpy(bytes + at, &(uintptr_t){word - (uintptr_t)buffer->bytes + buffer->range.start}, sizeof word);
  }
}

static void forget_buffer(const struct nomp_hosted *region, const struct swap *buffer) {
  for (const struct swap *swap = region->swaps; swap < region->swaps + region->count; swap++)
    if (swap->holds_pointers)
      restore_pointers(buffer, swap->bytes, size_of(swap->range));
  for (const struct nomp_item *item = region->used; item < region->used + region->used_count; item++) {
    const struct mapping *mapping = mapping_overlapping(item_bytes(item));
    bool is_host_memory = !mapping || !is_window(mapping);
    if (item->action & nomp_is_pointer && is_host_memory && item->base && host_has(item_bytes(item)))
      restore_pointers(buffer, (char *)item->base, item->size);
  }
}

static int swap_out(const struct swap *swap) {
  size_t size = size_of(swap->range);
  struct mapping *mapping = mapping_holding(swap->range);
  struct range changed = differing(swap->bytes, swap->before, size);
  if (mapping && !is_empty(changed)) {
    double start = now();
    TRY(device_write(place_of(mapping, swap->range.start + changed.start), swap->bytes + changed.start,
                       size_of(changed), true));
    profile_transfer(true, size_of(changed), start);
  }
  /* The region may have written to a blank copy just the values that it held. */
  if (mapping && (!is_empty(changed) || is_blank(mapping)))
    mapping->version++;
  if (mapping)
    mapping->openmp.hosted = false;
  if ((uintptr_t)swap->bytes != swap->range.start)
    free(swap->bytes);
  else if (swap->saved || !is_empty(changed))
    memcpy(swap->bytes, swap->saved ? swap->saved : swap->before, size);
  free(swap->before);
  free(swap->saved);
  return 0;
}

static int end(const struct nomp_hosted *region) {
  region->record->launches++;
  region->record->seconds += now() - region->start;
  region->record->ran_in_order = true;
  trace_span(LAUNCHES, region->record->name, region->start, region->file, region->line, 0);
  for (const struct swap *swap = region->swaps; swap < region->swaps + region->count; swap++)
    if ((uintptr_t)swap->bytes != swap->range.start)
      forget_buffer(region, swap);
  for (size_t k = 0; k < region->count; k++)
    TRY(swap_out(&region->swaps[k]));
  return 0;
}

void nomp_hosted_end(struct nomp_hosted **region) {
  if (!*region)
    return;
  IN_SESSION((*region)->file, (*region)->line, end(*region));
  target_unlock();
  free((*region)->swaps);
  free(*region);
}

void nomp_hosted_check_level(const char *file, int line, int level) {
  if (level)
    IN_SESSION(file, line,
               fail(NOMP_USER_INPUT_IS_INVALID,
                    "this region runs on the host, where clang cannot start `teams` in a parallel region\n"
                    "help: remove `num_teams` and `thread_limit`, or fix what the compiler's warning names"));
}
