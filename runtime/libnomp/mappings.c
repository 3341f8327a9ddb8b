/* Mappings never overlap, so one search tree orders them. A second tree holds the base pointers that
   `update`s were written with, and a link joins a base to each of its mappings. */
#include "mappings.h"

#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "allocations.h"
#include "check.h"
#include "economy.h"
#include "profile.h"
#include "recovery.h"
#include "settings.h"
#include "writes.h"

struct base {
  struct range host; /* the pointer's own byte, so that both trees compare alike */
  bool was_empty;
  struct link *links;
};

struct link {
  struct base *base;
  struct mapping *mapping;
  struct link *next_of_base, **previous_of_base, *next_of_mapping;
};

uint64_t mappings_epoch = 1;
size_t mapped_bytes;
static void *mappings, *bases;

/* Recent answers, so that a launch costs the same however many mappings there are. */
static struct recent {
  uint64_t epoch;
  struct mapping *mapping;
} recent[1024];

/* `msync` finds holes, but passes a stack's guard page. Linux reads the mask of `rt_sigprocmask` before it
   refuses a bad operation, so the error says whether the page can be read. */
bool host_has(struct range range) {
  uintptr_t size = (uintptr_t)sysconf(_SC_PAGESIZE), first = range.start & -size;
  if (msync((void *)first, range.end - first, MS_ASYNC))
    return false;
  for (uintptr_t page = first; page < range.end; page += size)
    if (syscall(SYS_rt_sigprocmask, -1, page, NULL, sizeof(uint64_t)) && errno == EFAULT)
      return false;
  return true;
}

static __thread __attribute__((tls_model("initial-exec"))) struct {
  uintptr_t page;
  bool is_held;
} latest_probe;

void probe_hold(void) { latest_probe.is_held = true; }

void probe_expire(void) {
  if (!latest_probe.is_held)
    latest_probe.page = 0;
  latest_probe.is_held = false;
}

/* A page that could be read before may have gone back to the system since. */
static bool may_read_byte(uintptr_t address) {
  static _Atomic uintptr_t seen[256]; /* host code asks without the lock */
  uintptr_t page = address / SMALLEST_PAGE;
  _Atomic uintptr_t *slot = &seen[page % COUNT(seen)];
  if (page && (page == latest_probe.page || (*slot == page && is_on_live_page(address))))
    return true;
  if (!page || !host_has(range_from(address, 0, 1)))
    return false;
  if (*slot != page)
    *slot = page;
  latest_probe.page = page;
  return true;
}

bool may_read(struct range range) {
  uintptr_t last = range.end - 1;
  return may_read_byte(range.start) && (last / SMALLEST_PAGE == range.start / SMALLEST_PAGE || may_read_byte(last));
}

static bool holds(const struct mapping *mapping, struct range range) {
  return mapping && mapping->host.start <= range.start && range.end <= mapping->host.end;
}

/* Overlapping ranges compare equal. */
static int compare(const void *left, const void *right) {
  const struct range *a = left, *b = right;
  return a->end <= b->start ? -1 : b->end <= a->start;
}

static void *find(void *const *tree, struct range range) {
  void **node = is_empty(range) ? NULL : tfind(&range, tree, compare);
  return node ? *node : NULL;
}

static void insert(void **tree, void *item) {
  if (!tsearch(item, tree, compare))
    abort();
  mappings_epoch++;
}

static struct range byte_at(uintptr_t address) { return (struct range){address, address + 1}; }

bool has_mappings(void) { return mappings || bases; }

struct mapping *mapping_overlapping(struct range range) { return find(&mappings, range); }

struct mapping *mapping_holding(struct range range) {
  if (is_empty(range))
    return NULL;
  struct recent *slot = &recent[(range.start * 0x9e3779b97f4a7c15u >> 40) % COUNT(recent)];
  if (slot->epoch != mappings_epoch || !holds(slot->mapping, range))
    *slot = (struct recent){mappings_epoch, mapping_overlapping(range)};
  return holds(slot->mapping, range) ? slot->mapping : NULL;
}

struct mapping *mapping_lowest(struct range range) {
  struct mapping *lowest = NULL;
  for (struct mapping *found; (found = mapping_overlapping(range)); range.end = found->host.start)
    lowest = found;
  return lowest;
}

static struct mapping *largest_overlap(struct range range) {
  struct mapping *best = NULL;
  for (struct range rest = range;;) {
    struct mapping *next = mapping_lowest(rest);
    if (!next) /* a sliver is a neighbour in memory, not the array itself */
      return best && 2 * overlap(best->host, range) > range.end - range.start ? best : NULL;
    if (!best || overlap(next->host, range) > overlap(best->host, range))
      best = next;
    rest.start = next->host.end;
  }
}

struct mapping *mapping_for(uintptr_t pointer, struct range possible, bool *ambiguous) {
  const struct base *base = find(&bases, byte_at(pointer));
  struct mapping *found = NULL;
  *ambiguous = false;
  for (const struct link *link = base ? base->links : NULL; link; link = link->next_of_base)
    if (is_empty(possible) || overlap(link->mapping->host, possible)) {
      *ambiguous = found;
      found = link->mapping;
    }
  if (found || (found = mapping_holding(possible)))
    return found;
  if (base && base->links)
    return base->links->mapping;
  return (found = mapping_holding(byte_at(pointer))) ? found : largest_overlap(possible);
}

bool is_empty_base(uintptr_t pointer) {
  const struct base *base = find(&bases, byte_at(pointer));
  return base && base->was_empty;
}

static _Atomic bool *mark_of(uintptr_t pointer) {
  static _Atomic bool marks[1 << 16];
  return &marks[pointer * 0x9e3779b97f4a7c15u >> 48];
}

bool may_be_base(uintptr_t pointer) { return *mark_of(pointer); }

static struct base *record_base(uintptr_t pointer) {
  struct base *base = find(&bases, byte_at(pointer));
  if (!base) {
    base = allocate(1, sizeof *base);
    base->host = byte_at(pointer);
    insert(&bases, base);
    *mark_of(pointer) = true;
  }
  return base;
}

static void drop_base_if_unused(struct base *base) {
  if (!base->links && !base->was_empty) {
    tdelete(base, &bases, compare);
    free(base);
  }
  mappings_epoch++;
}

static bool is_linked(const struct base *base, const struct mapping *mapping) {
  /* Either list may be long, but rarely both: walk them together. */
  const struct link *a = base ? base->links : NULL, *b = mapping ? mapping->links : NULL;
  for (; a && b; a = a->next_of_base, b = b->next_of_mapping)
    if (a->mapping == mapping || b->base == base)
      return true;
  return false;
}

static void link_base(struct base *base, struct mapping *mapping) {
  if (is_linked(base, mapping))
    return;
  struct link *link = allocate(1, sizeof *link);
  *link = (struct link){base, mapping, base->links, &base->links, mapping->links};
  if (base->links)
    base->links->previous_of_base = &link->next_of_base;
  base->links = mapping->links = link;
  base->was_empty = false;
  mappings_epoch++;
}

static void unlink_bases(struct mapping *mapping) {
  for (struct link *link = mapping->links, *next; link; link = next) {
    next = link->next_of_mapping;
    *link->previous_of_base = link->next_of_base;
    if (link->next_of_base)
      link->next_of_base->previous_of_base = link->previous_of_base;
    drop_base_if_unused(link->base);
    free(link);
  }
  mapping->links = NULL;
}

void mapping_hide(struct mapping *mapping, struct hidden **list) {
  size_t count = 0;
  for (const struct link *link = mapping->links; link; link = link->next_of_mapping)
    count++;
  struct hidden *hidden = allocate(1, sizeof *hidden + count * sizeof *hidden->bases);
  hidden->next = *list;
  hidden->mapping = mapping;
  for (const struct link *link = mapping->links; link; link = link->next_of_mapping)
    hidden->bases[hidden->count++] = link->base->host.start;
  *list = hidden;
  unlink_bases(mapping);
  tdelete(mapping, &mappings, compare);
  mappings_epoch++;
}

void mappings_reveal(struct hidden *list) {
  for (struct hidden *hidden; (hidden = list); free(hidden)) {
    insert(&mappings, hidden->mapping);
    while (hidden->count)
      mapping_link(hidden->mapping, hidden->bases[--hidden->count]);
    list = hidden->next;
  }
}

void mapping_drop(struct mapping *mapping) {
  unlink_bases(mapping);
  if (mapping->shadow)
    check_drop(mapping);
  tdelete(mapping, &mappings, compare);
  writes_forget(mapping, mapping->host);
  if (!mapping->adopted)
    device_release(mapping->first.buffer);
  mapped_bytes -= mapping->capacity;
  if (mapping->reserved)
    munmap((void *)mapping->host.start, mapping->reserved);
  if (mapping->window)
    mapping_drop(mapping->window);
  free(mapping);
  mappings_epoch++;
}

/* The range together with all that it merges with. */
static struct range merged_range(struct range range, uintptr_t pointer) {
  const struct base *base = find(&bases, byte_at(pointer));
  struct mapping *below = mapping_overlapping(byte_at(range.start));
  struct mapping *above = mapping_overlapping(byte_at(range.end - 1));
  if (!below && (!is_linked(base, below = mapping_overlapping(byte_at(range.start - 1))) || below->expired))
    below = NULL;
  if (!above && (!is_linked(base, above = mapping_overlapping(byte_at(range.end))) || above->expired))
    above = NULL;
  return (struct range){below ? below->host.start : range.start, above ? above->host.end : range.end};
}

static int absorb(struct mapping *into, struct range range) {
  for (struct mapping *part; (part = mapping_overlapping(range));) {
    TRY(device_copy(place_of(into, part->host.start), part->first, part->host.end - part->host.start));
    if (settings.check)
      check_merge(into, part);
    for (const struct link *link = part->links; link; link = link->next_of_mapping)
      link_base(link->base, into);
    writes_move(into, part);
    into->structured += part->structured;
    into->dynamic = MAX(into->dynamic, part->dynamic);
    mapping_drop(part);
  }
  return 0;
}

/* The data starts `skew` bytes into a new buffer. */
static int grow(const char *label, uintptr_t base, struct range range, bool zeroed, size_t skew,
                struct mapping **result) {
  struct range whole = merged_range(range, base), rest = whole;
  size_t size = whole.end - whole.start;
  struct mapping *lowest = mapping_lowest(whole);
  for (const struct mapping *part; (part = mapping_lowest(rest)); rest.start = part->host.end)
    if (part->adopted || part->window)
      return fail(NOMP_USER_MAP_OP_IS_INVALID, "`%s` would grow a mapping whose device memory was adopted",
                  label);
  bool appends = lowest && lowest->host.start == whole.start;
  if (appends && size <= lowest->capacity) {
    TRY(absorb(lowest, (struct range){lowest->host.end, whole.end}));
    lowest->host = whole;
    mappings_epoch++;
    *result = lowest;
    return 0;
  }
  /* Room to spare keeps mapping an array row by row from copying it once per row. */
  size_t capacity = round_up(skew + size + (appends ? size / 32 : 0), 16);
  void *buffer;
  int status = backend->allocate(capacity, zeroed || lowest, &buffer);
  if (status)
    return fail(status, "cannot allocate %zu bytes of device memory for `%s`: %s", size, label,
                failure.message.data);
  struct mapping *mapping = *result = allocate(1, sizeof *mapping);
  *mapping = (struct mapping){.host = whole, .first = {buffer, (int64_t)skew}, .capacity = capacity, .dynamic = 1};
  mapped_bytes += capacity;
  if ((status = absorb(mapping, whole))) {
    writes_forget(mapping, whole);
    mapping->host = (struct range){0, 0}; /* it is not in the tree, and must match nothing there */
    mapping_drop(mapping);
    return status;
  }
  insert(&mappings, mapping);
  return 0;
}

int timed_transfer(struct place place, void *host, size_t size, bool upload) {
  if (profiling) /* so that earlier kernels do not count as transfer time */
    TRY(device_sync());
  double start = profiling ? now() : 0;
  count_transfer(size);
  TRY(upload ? device_write(place, host, size, true) : device_read(host, place, size));
  if (profiling)
    profile_transfer(upload, size, start);
  return 0;
}

int mapping_transfer(struct mapping *mapping, struct range range, int direction) {
  struct place place = place_of(mapping, range.start);
  size_t size = range.end - range.start;
  bool upload = direction == NOMP_TO;
  if (settings.check)
    TRY(check_transfer(mapping, range, upload));
  mapping->version += upload;
  mappings_epoch += upload && mapping->expired;
  mapping->expired &= !upload;
  writes_forget(mapping, range);
  return timed_transfer(place, (void *)range.start, size, upload);
}

static int update_mapped(struct mapping *mapping, struct range range, int direction) {
  if (direction == NOMP_FREE)
    mapping_drop(mapping);
  return direction == NOMP_TO || direction == NOMP_FROM ? mapping_transfer(mapping, range, direction) : 0;
}

static void update_empty(uintptr_t pointer, int direction) {
  if (!pointer || direction == NOMP_FROM || is_empty_base(pointer) == (direction != NOMP_FREE))
    return;
  struct base *base = record_base(pointer);
  base->was_empty = direction != NOMP_FREE && !base->links;
  drop_base_if_unused(base);
}

static int update_whole(const char *label, uintptr_t pointer, int direction) {
  const struct base *base = find(&bases, byte_at(pointer));
  if (base && base->links) {
    for (const struct link *link = base->links, *next; link; link = next) {
      next = link->next_of_base;
      TRY(update_mapped(link->mapping, link->mapping->host, direction));
    }
    return 0;
  }
  if (!pointer || base) {
    update_empty(pointer, direction);
    return 0;
  }
  struct mapping *mapping = mapping_holding(byte_at(pointer));
  if (!mapping)
    return fail(NOMP_USER_MAP_OP_IS_INVALID,
                "`%s` is not mapped, so its size is not known\nhelp: map it with a range first, as in "
                "`update(to: %s[0, n])`",
                label, label);
  return update_mapped(mapping, mapping->host, direction);
}

static int report_unmapped(const char *label, uintptr_t base, int64_t start, int64_t end, int64_t size,
                           const struct mapping *nearest, int direction) {
  int status = fail(NOMP_USER_MAP_OP_IS_INVALID, "cannot %s `%s[%" PRId64 ", %" PRId64 "]`: ",
                    direction == NOMP_FROM ? "copy back" : "free", label, start, end);
  if (nearest)
    text_printf(&failure.message, "the mapping holds only elements [%" PRId64 ", %" PRId64 ")",
                (int64_t)(nearest->host.start - base) / size, (int64_t)(nearest->host.end - base) / size);
  else
    text_printf(&failure.message, "it is not mapped");
  text_printf(&failure.message, "\nhelp: map it first with `update(to: ...)` or `update(alloc: ...)`");
  return status;
}

void mappings_drop_expired(struct range range) {
  for (struct mapping *mapping; (mapping = mapping_lowest(range));) {
    range.start = mapping->host.end;
    if (mapping->expired)
      mapping_drop(mapping);
  }
}

/* An expired mapping that fits is used again, which saves a function that maps a local an allocation a call. */
static int replace_expired(struct range range, int direction) {
  static char zeros[1 << 16];
  struct mapping *mapping = mapping_holding(range);
  size_t size = range.end - range.start;
  bool fits = mapping && mapping->host.start == range.start && mapping->host.end == range.end;
  if (!fits || !mapping->expired || settings.check || (direction == NOMP_ALLOC && size > sizeof zeros)) {
    mappings_drop_expired(range);
    return 0;
  }
  mapping->expired = false;
  mapping->version++;
  mappings_epoch++;
  return direction == NOMP_ALLOC ? device_write(mapping->first, zeros, size, false) : 0;
}

int mappings_update(const char *label, uintptr_t base, int64_t start, int64_t end, uint64_t size,
                    int direction) {
  if (!size)
    return update_whole(label, base, direction);
  if (end <= start) {
    update_empty(base, direction);
    return 0;
  }
  int64_t first, last, bytes;
  if (!base)
    return fail(NOMP_USER_MAP_PTR_IS_INVALID, "`%s` is a null pointer, but its range is not empty", label);
  if (__builtin_mul_overflow(start, size, &first) || __builtin_mul_overflow(end, size, &last) ||
      __builtin_sub_overflow(last, first, &bytes))
    return fail(NOMP_USER_INPUT_IS_INVALID, "`%s[%" PRId64 ", %" PRId64 "]` is larger than any memory", label,
                start, end);
  struct range range = range_from(base, first, last);
  if (direction == NOMP_TO || direction == NOMP_ALLOC)
    forget_lost_mappings(range);
  if (direction == NOMP_TO || direction == NOMP_ALLOC)
    TRY(replace_expired(range, direction));
  struct mapping *mapping = mapping_holding(range);
  if (direction == NOMP_FROM || direction == NOMP_FREE) {
    if (!mapping)
      return report_unmapped(label, base, start, end, (int64_t)size, mapping_overlapping(range), direction);
  } else {
    if (!mapping)
      TRY(grow(label, base, range, direction == NOMP_ALLOC, 0, &mapping));
    link_base(record_base(base), mapping);
    mapping->openmp.is_owner = false;
  }
  return update_mapped(mapping, range, direction);
}

int mappings_adopt(uintptr_t host, size_t size, struct place place) {
  struct range range = {host, host + size};
  if (!host || !place.buffer || is_empty(range))
    return fail(NOMP_USER_INPUT_IS_INVALID, "adopting needs a host pointer, device memory and a size");
  if (mapping_overlapping(range))
    return fail(NOMP_USER_MAP_OP_IS_INVALID, "cannot adopt device memory for bytes that are already mapped");
  mapping_link(mapping_adopt(range, place), host);
  return 0;
}

static int create(const char *label, struct range range, bool zeroed, size_t skew, struct mapping **result) {
  TRY(grow(label, 0, range, zeroed, skew, result)); /* nothing is linked to the null base */
  (*result)->dynamic = 0;
  return 0;
}

int mapping_create(const char *label, struct range range, bool zeroed, struct mapping **result) {
  return create(label, range, zeroed, 0, result);
}

int mapping_create_mixed(const char *label, struct range range, struct mapping **result) {
  return create(label, range, false, range.start % 8, result);
}

struct mapping *mapping_adopt(struct range range, struct place place) {
  struct mapping *mapping = allocate(1, sizeof *mapping);
  *mapping = (struct mapping){.host = range, .first = place, .exposed = true, .adopted = true, .dynamic = 1};
  insert(&mappings, mapping);
  return mapping;
}

void mapping_link(struct mapping *mapping, uintptr_t base) { link_base(record_base(base), mapping); }

bool mapping_has_base(uintptr_t pointer) { return find(&bases, byte_at(pointer)); }

bool mapping_is_of(const struct mapping *mapping, struct range range) {
  for (const struct link *link = mapping->links; link; link = link->next_of_mapping)
    if (overlap(link->base->host, range))
      return true;
  return range.start <= mapping->host.start && mapping->host.end <= range.end;
}

void mappings_expire(struct range range) {
  for (struct mapping *mapping; (mapping = mapping_lowest(range));) {
    if (mapping->host.start >= range.start && !mapping->exposed && !mapping->window && !mapping->structured) {
      mapping->expired = true;
      writes_forget(mapping, mapping->host);
      mappings_epoch++;
    }
    range.start = mapping->host.end;
  }
}

void mappings_expire_block(uintptr_t pointer) {
  const struct base *base = find(&bases, byte_at(pointer));
  for (const struct link *link = base ? base->links : NULL; link; link = link->next_of_base)
    mappings_expire(link->mapping->host);
}

void mappings_free(void) {
  struct range rest = {0, UINTPTR_MAX};
  for (struct mapping *mapping; (mapping = mapping_lowest(rest)); rest.start = mapping->host.end)
    mapping->window = NULL; /* each is dropped in its own turn */
  for (struct mapping *mapping; (mapping = mapping_overlapping((struct range){0, UINTPTR_MAX}));)
    mapping_drop(mapping);
  tdestroy(bases, free);
  bases = NULL;
  mappings_epoch++;
}
