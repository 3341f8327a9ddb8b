/* Note where each heap block starts and ends. `malloc` and its kin pass through here on their way to the
   allocator that the program would otherwise use.

   Each 8 bytes of address space have bits for a block's first and last word. So noting a block takes no
   lock and no allocation, and the pages of bits that no block touches take no memory. */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "allocations.h"

#define EXPORTED __attribute__((visibility("default")))

enum { WORD = 8, BITS = 4, CELL = 64 / BITS * WORD, DISTRICT = 256 * CELL, ZONE = 1 << 30, ZONES = 1 << 18 };
enum edge { FIRST, LAST, WATCHED };
static const uint64_t FIRSTS_AND_LASTS = 0x3333333333333333u;

/* A search skips the districts that have never had a bit set. */
struct zone {
  _Atomic bool is_used[ZONE / DISTRICT];
  _Atomic uint64_t cells[ZONE / CELL];
};

static _Atomic(struct zone *) zones[ZONES];
static _Atomic bool has_missed_a_block;
static _Atomic uint64_t epoch;

static struct {
  void *(*malloc)(size_t), *(*calloc)(size_t, size_t), *(*realloc)(void *, size_t);
  void *(*aligned_alloc)(size_t, size_t), *(*memalign)(size_t, size_t);
  int (*posix_memalign)(void **, size_t, size_t);
  void (*free)(void *);
  size_t (*usable_size)(void *);
} next;

static void *base_of(void *function) {
  Dl_info found;
  return function && dladdr(function, &found) ? found.dli_fbase : NULL;
}

/* An old `dlsym` allocates, and copes with getting nothing. */
static bool is_bound(void) {
  static _Atomic bool is_done;
  static __thread __attribute__((tls_model("initial-exec"))) volatile bool is_binding;
  if (!is_done && !is_binding) {
    is_binding = true;
    next.malloc = dlsym(RTLD_NEXT, "malloc");
    next.calloc = dlsym(RTLD_NEXT, "calloc");
    next.realloc = dlsym(RTLD_NEXT, "realloc");
    next.aligned_alloc = dlsym(RTLD_NEXT, "aligned_alloc");
    next.memalign = dlsym(RTLD_NEXT, "memalign");
    next.posix_memalign = dlsym(RTLD_NEXT, "posix_memalign");
    next.free = dlsym(RTLD_NEXT, "free");
    next.usable_size = dlsym(RTLD_NEXT, "malloc_usable_size");
    has_missed_a_block = base_of(next.usable_size) != base_of(next.malloc);
    is_done = true;
    is_binding = false;
  }
  return is_done;
}

static struct zone *zone_for(uintptr_t address) {
  if (address / ZONE >= ZONES)
    return NULL;
  struct zone *zone = zones[address / ZONE];
  if (zone)
    return zone;
  int saved = errno;
  struct zone *made =
      mmap(NULL, sizeof *made, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (made != MAP_FAILED)
    madvise(made, sizeof *made, MADV_NOHUGEPAGE);
  if (made != MAP_FAILED && !atomic_compare_exchange_strong(&zones[address / ZONE], &zone, made))
    munmap(made, sizeof *made);
  errno = saved;
  return zones[address / ZONE];
}

static unsigned bit_of(uintptr_t address, enum edge edge) { return address % CELL / WORD * BITS + edge; }

static void mark(uintptr_t address, enum edge edge, bool is_live) {
  struct zone *zone = zone_for(address);
  uint64_t bit = (uint64_t)1 << bit_of(address, edge);
  if (!zone) {
    has_missed_a_block = true;
  } else if (is_live) {
    if (!zone->is_used[address % ZONE / DISTRICT])
      zone->is_used[address % ZONE / DISTRICT] = true;
    zone->cells[address % ZONE / CELL] |= bit;
  } else {
    uint64_t watched = (uint64_t)(edge == FIRST) << bit_of(address, WATCHED);
    if (zone->cells[address % ZONE / CELL] & watched)
      epoch++;
    zone->cells[address % ZONE / CELL] &= ~(bit | watched);
  }
}

static void *noted(void *block, bool is_live) {
  size_t size = block && !has_missed_a_block ? next.usable_size(block) : 0;
  if (size) {
    mark((uintptr_t)block, FIRST, is_live);
    mark((uintptr_t)block + size - 1, LAST, is_live);
  }
  return block;
}

EXPORTED void *malloc(size_t size) { return is_bound() ? noted(next.malloc(size), true) : NULL; }

EXPORTED void *calloc(size_t count, size_t size) {
  return is_bound() ? noted(next.calloc(count, size), true) : NULL;
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size) {
  return is_bound() ? noted(next.aligned_alloc(alignment, size), true) : NULL;
}

EXPORTED void *memalign(size_t alignment, size_t size) {
  return is_bound() ? noted(next.memalign(alignment, size), true) : NULL;
}

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size) {
  int status = is_bound() ? next.posix_memalign(block, alignment, size) : ENOMEM;
  if (!status)
    noted(*block, true);
  return status;
}

EXPORTED void *realloc(void *block, size_t size) {
  if (!is_bound())
    return NULL;
  void *moved = next.realloc(noted(block, false), size);
  noted(moved || !size ? moved : block, true);
  return moved;
}

EXPORTED void free(void *block) {
  if (is_bound())
    next.free(noted(block, false));
}

/* The nearest bit from `from` on, upwards or downwards, as its word's address plus its edge. 0 if none is. */
static uintptr_t nearest_edge(uintptr_t address, enum edge from, bool upwards) {
  unsigned bit = bit_of(address, from);
  uint64_t wanted = upwards ? ~(uint64_t)0 << bit : ~(uint64_t)0 >> (63 - bit);
  for (size_t step; address / ZONE < ZONES; wanted = ~(uint64_t)0) {
    const struct zone *zone = zones[address / ZONE];
    step = !zone ? ZONE : zone->is_used[address % ZONE / DISTRICT] ? CELL : DISTRICT;
    uint64_t bits = step == CELL ? zone->cells[address % ZONE / CELL] & wanted & FIRSTS_AND_LASTS : 0;
    if (bits) {
      bit = (unsigned)(upwards ? __builtin_ctzll(bits) : 63 - __builtin_clzll(bits));
      return (address & -(uintptr_t)CELL) + bit / BITS * WORD + bit % BITS;
    }
    address = upwards ? (address | (step - 1)) + 1 : (address & -step) - 1;
  }
  return 0;
}

struct range heap_block_at(uintptr_t address) {
  uintptr_t below = has_missed_a_block ? 0 : nearest_edge(address, FIRST, false);
  uintptr_t above = below && below % WORD == FIRST ? nearest_edge(address, LAST, true) : 0;
  return above % WORD == LAST ? (struct range){below, above - LAST + WORD} : (struct range){0, 0};
}

bool heap_has_edge_near(uintptr_t address) {
  const struct zone *zone = has_missed_a_block || address / ZONE >= ZONES ? NULL : zones[address / ZONE];
  if (!zone || !zone->is_used[address % ZONE / DISTRICT])
    return false;
  for (uintptr_t step = 0; step < SMALLEST_PAGE; step += CELL) /* the byte's own cell first */
    if (zone->cells[(address ^ step) % ZONE / CELL] & FIRSTS_AND_LASTS)
      return true;
  return false;
}

void heap_watch(struct range block) {
  if (!is_empty(block))
    mark(block.start, WATCHED, true);
}

uint64_t heap_epoch(void) { return epoch; }
