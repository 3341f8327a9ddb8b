/* Which bytes of a mapping kernels have written since those bytes were last transferred.

   A scalar, a field or a pointer is normally read from the host at a launch. If it lies in such bytes, its
   current value is the device's, unless the host has changed it again since. */
#pragma once

#include "mappings.h"

/* Bytes of `range`. For structs, only the pairs of offsets `parts` in each element, counted from `base`.
   The range is a bound, and `certain` runs between accesses that surely happen. */
struct reach {
  struct range range, certain;
  uintptr_t base;
  size_t element, part_count;
  const int64_t *parts;
};

bool reach_meets(struct reach reach, struct range range);
/* The same for a value with a `holder` as in `nomp_pragma_load`. A bound may cover an array's neighbours, but C keeps
   a pointer inside its array: beyond its first element it reaches only what fits in an element. */
bool reach_meets_value(struct reach reach, struct range range, size_t holder);

/* The reach lies inside the mapping. */
void writes_record(struct mapping *mapping, const struct reach *reach);
struct range writes_bound(const struct mapping *mapping);
void writes_forget(struct mapping *mapping, struct range range);
void writes_move(struct mapping *into, struct mapping *from);
/* Bring `copy`, which holds the host's bytes of `range`, up to date from one mapping. Returns a status. */
int writes_apply(struct mapping *mapping, struct range range, size_t holder, char *copy, bool *found);
/* The same for a pointer or an index that the host loads on a kernel's behalf. */
int writes_load(const struct mapping *mapping, struct range range, size_t holder, char *copy);
