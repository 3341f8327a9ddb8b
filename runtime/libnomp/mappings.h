/* The table of mapped ranges: which host bytes have a copy on the device, and where. */
#pragma once

#include "faults.h"

/* Host addresses [start, end). */
struct range {
  uintptr_t start, end;
};

/* What OpenMP's directives know of a mapping. */
struct openmp_history {
  bool is_owner;                   /* one of them made it, and no `update` pragma has mapped it since */
  bool holds_pointers;             /* some were attached */
  bool awaits_host;                /* it is blank, and a loop has written the host's copy */
  bool hosted;                     /* a region that the host runs has swapped it in */
  int host_write;                  /* the line of a loop that wrote the host's copy since the last transfer */
  int regions;                     /* how many of its references belong to regions */
  uint64_t blank, agreed;          /* its version while never written, and at the last transfer */
  uint64_t counted;                /* the last directive to change its reference count */
  const struct declared *declared; /* its variable, until the device first uses it or it is updated */
};

struct mapping {
  struct range host;
  struct place first; /* where `host.start` lies on the device */
  size_t capacity;
  uint64_t version;  /* changes whenever nomp may have changed the device's bytes */
  uint64_t plain_writes; /* how many of those changes were by kernels that store no pointer in it */
  struct range row_writes; /* bounds what kernels wrote through loaded pointers, which `writes` leaves out */
  bool exposed;      /* the program holds the device pointer, so they may change at any time */
  bool expired;      /* its host memory has ended, so it holds no scalar, field or result that is there now */
  bool is_temporary; /* made for one launch, of a range that may reach beyond its array */
  bool is_in_place;  /* it is the host's own memory and covers its arrays, so no subscript needs a test */
  bool adopted;      /* the program owns the device memory */
  struct link *links;
  struct write *writes;  /* see writes.h */
  struct shadow *shadow; /* its history, under NOMP_CHECK */
  /* OpenACC's reference counts. An `update` pragma's mapping has one dynamic reference. */
  long structured, dynamic;
  bool is_member; /* a clause named it as part of a struct or an array */
  struct openmp_history openmp;
  /* Device pointers are mapped too, as windows onto the same memory; see windows.c. An address plus
     `shift` is the same for all mappings of one byte. */
  struct mapping *window;
  uintptr_t shift;
  size_t reserved; /* the size of a range of addresses that was set aside for it */
};

/* Changes whenever a pointer might resolve differently. */
extern uint64_t mappings_epoch;

static inline bool is_empty(struct range range) { return range.end <= range.start; }

#define ALL_MEMORY ((struct range){0, UINTPTR_MAX})

static inline struct range common(struct range a, struct range b) {
  return (struct range){MAX(a.start, b.start), MIN(a.end, b.end)};
}

static inline size_t size_of(struct range range) { return is_empty(range) ? 0 : range.end - range.start; }

static inline struct range hull(struct range a, struct range b) {
  return is_empty(a) ? b : is_empty(b) ? a : (struct range){MIN(a.start, b.start), MAX(a.end, b.end)};
}

/* Orders ranges, for `qsort`. */
static inline int by_start(const void *left, const void *right) {
  const struct range *a = left, *b = right;
  return (a->start > b->start) - (a->start < b->start);
}

static inline struct place place_of(const struct mapping *mapping, uintptr_t address) {
  return (struct place){mapping->first.buffer,
                        (int64_t)((uintptr_t)mapping->first.offset + address - mapping->host.start)};
}

/* Whether the mapping's addresses are device pointers, which the host may be unable to follow. */
static inline bool is_window(const struct mapping *mapping) {
  return mapping->reserved ||
         mapping->host.start == (uintptr_t)mapping->first.buffer + (uintptr_t)mapping->first.offset;
}

/* Bytes [start, end) from `base`, clamped to the address space. */
static inline struct range range_from(uintptr_t base, int64_t start, int64_t end) {
  struct range range;
  if (__builtin_add_overflow(base, start, &range.start))
    range.start = start < 0 ? 0 : UINTPTR_MAX - 1;
  if (__builtin_add_overflow(base, end, &range.end))
    range.end = end < 0 ? 1 : UINTPTR_MAX;
  return end > start ? range : (struct range){0, 0};
}

static inline size_t overlap(struct range a, struct range b) { return size_of(common(a, b)); }

static inline bool covers(struct range outer, struct range inner) { return overlap(outer, inner) == size_of(inner); }

/* Whether the host can read all of it. A program may free an array that lives on only on the device. */
bool host_has(struct range range);
/* The same for its two ends, quickly: a launch follows pointers that the loop itself may never follow. */
bool may_read(struct range range);
/* `may_read` trusts the page that it last asked the system about, until the thread returns to the program and
   calls `probe_expire`. `probe_hold` lets that trust outlast one return, from a load that a launch follows. */
void probe_hold(void);
void probe_expire(void);

/* Empty ones count too. */
bool has_mappings(void);
struct mapping *mapping_overlapping(struct range range);
struct mapping *mapping_holding(struct range range);

/* What a pointer resolves to when no access is certain. `possible` is empty if it is not known.
   `ambiguous` says that the base has several mappings, and any of them might be touched. */
struct mapping *mapping_for(uintptr_t pointer, struct range possible, bool *ambiguous);
bool is_empty_base(uintptr_t pointer);
/* False only if the pointer has never been a base. It needs no lock. */
bool may_be_base(uintptr_t pointer);

/* As `nomp_pragma_update`. */
int mappings_update(const char *label, uintptr_t base, int64_t start, int64_t end, uint64_t size,
                    int direction);
int mappings_adopt(uintptr_t host, size_t size, struct place place);
/* The variable at `range`, or the block from `malloc`, has ended. */
void mappings_expire(struct range range);
void mappings_expire_block(uintptr_t pointer);
/* For whatever is at `range` now. Until then, a late `update(free)` still finds them. */
void mappings_drop_expired(struct range range);
/* Whether the mapping can have been made for the variable at `range`, and not for an earlier one there. */
bool mapping_is_of(const struct mapping *mapping, struct range range);
void mappings_free(void);

/* For directives, whose mappings never merge. The range must overlap no mapping. */
int mapping_create(const char *label, struct range range, bool zeroed, struct mapping **result);
/* The same for one launch, where the range may hold numbers of several sizes. Each keeps its alignment. */
int mapping_create_mixed(const char *label, struct range range, struct mapping **result);
struct mapping *mapping_adopt(struct range range, struct place place);
void mapping_link(struct mapping *mapping, uintptr_t base);
bool mapping_has_base(uintptr_t pointer);
struct mapping *mapping_lowest(struct range range);
int timed_transfer(struct place place, void *host, size_t size, bool upload);
int mapping_transfer(struct mapping *mapping, struct range range, int direction);
void mapping_drop(struct mapping *mapping);
/* Take a mapping out of the table for a while, and add it to a list that `mappings_reveal` puts back. */
struct hidden {
  struct hidden *next;
  struct mapping *mapping;
  size_t count;
  uintptr_t bases[];
};
void mapping_hide(struct mapping *mapping, struct hidden **list);
void mappings_reveal(struct hidden *list);
/* The bytes of device memory that mappings own. */
extern size_t mapped_bytes;
