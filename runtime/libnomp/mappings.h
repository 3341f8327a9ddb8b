/* The table of mapped ranges: which host bytes have a copy on the device, and where. */
#pragma once

#include "backend.h"

/* Host addresses [start, end). */
struct range {
  uintptr_t start, end;
};

struct mapping {
  struct range host;
  struct place first; /* where `host.start` lies on the device */
  size_t capacity;
  uint64_t version; /* changes whenever nomp may have changed the device's bytes */
  bool exposed;     /* the program holds the device pointer, so they may change at any time */
  bool adopted;     /* the program owns the device memory */
  struct link *links;
  struct shadow *shadow; /* its history, under NOMP_CHECK */
  /* OpenACC's reference counts. An `update` pragma's mapping has one dynamic reference. */
  long structured, dynamic;
  /* Device pointers are mapped too, as windows onto the same memory; see windows.c. An address plus
     `shift` is the same for all mappings of one byte. */
  struct mapping *window;
  uintptr_t shift;
  size_t reserved; /* the size of a range of addresses that was set aside for it */
};

/* Changes whenever a pointer might resolve differently. */
extern uint64_t mappings_epoch;

static inline bool is_empty(struct range range) { return range.end <= range.start; }

static inline struct place place_of(const struct mapping *mapping, uintptr_t address) {
  return (struct place){mapping->first.buffer,
                        (int64_t)((uintptr_t)mapping->first.offset + address - mapping->host.start)};
}

/* Bytes [start, end) from `base`, clamped to the address space. */
struct range range_from(uintptr_t base, int64_t start, int64_t end);
size_t overlap(struct range a, struct range b);

struct mapping *mapping_overlapping(struct range range);
struct mapping *mapping_holding(struct range range);

/* What a pointer resolves to when no access is certain. `possible` is empty if it is not known.
   `ambiguous` says that the base has several mappings, and any of them might be touched. */
struct mapping *mapping_for(uintptr_t pointer, struct range possible, bool *ambiguous);
bool is_empty_base(uintptr_t pointer);

/* As `nomp_pragma_update`. */
int mappings_update(const char *label, uintptr_t base, int64_t start, int64_t end, uint64_t size,
                    int direction);
int mappings_adopt(uintptr_t host, size_t size, struct place place);
void mappings_free(void);

/* For directives, whose mappings never merge. The range must overlap no mapping. */
int mapping_create(const char *label, struct range range, bool zeroed, struct mapping **result);
struct mapping *mapping_adopt(struct range range, struct place place);
void mapping_link(struct mapping *mapping, uintptr_t base);
bool mapping_has_base(uintptr_t pointer);
struct mapping *mapping_lowest(struct range range);
int mapping_transfer(struct mapping *mapping, struct range range, int direction);
void mapping_drop(struct mapping *mapping);
/* The bytes of device memory that mappings own. */
extern size_t mapped_bytes;
