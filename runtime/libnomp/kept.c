/* Keep unmapped arrays on the device between launches, for host code that announces its accesses.

   A kept copy is in the table of mappings only during a launch that uses it. Between launches, `dirty` bounds
   the bytes that kernels may have written, and `stale` lists those that the host has written since, which
   are newer still. A copy never reaches beyond one object, since only accesses by the program are announced.

   In a `region`, host code also sees what kernels wrote to arrays that the program has mapped. Such a copy is
   `borrowed` from its mapping until the next launch. */
#include "copies.h"
#include "economy.h"
#include "pack.h"
#include "writes.h"

enum { MOST_COPIES = 256 };
/* An object is kept whole if a kernel uses this share of it, since the next one tends to use a little more. */
enum { WHOLE_FROM_ONE_IN = 8, SMALL_OBJECT = 1 << 20 };

static __thread struct copy *copies;
static __thread size_t kept_bytes, kept_count;

bool is_launching;

bool keeps_any(void) { return copies || pack_size(); }

static int read_changes(char *host, char *exchanged, struct place place, size_t size) {
  char *after = allocate(size, 1);
  int status = timed_transfer(place, after, size, false);
  if (!status) {
    merge_changes(host, exchanged, after, size);
    memcpy(exchanged, after, size);
  }
  free(after);
  return status;
}

static int transfer(const struct copy *copy, struct range range, bool to_device) {
  struct place place = {copy->first.buffer, copy->first.offset + (int64_t)(range.start - copy->host.start)};
  if (is_empty(range))
    return 0;
  char *host = (char *)range.start;
  char *exchanged = copy->exchanged ? copy->exchanged + (range.start - copy->host.start) : NULL;
  if (exchanged && !to_device)
    return read_changes(host, exchanged, place, size_of(range));
  return timed_transfer(place, exchanged ? memcpy(exchanged, host, size_of(range)) : host, size_of(range), to_device);
}

/* The list stays, since a library call may be announced well before it writes. */
static int upload_stale(const struct copy *copy, struct range within) {
  struct mapping *lender = copy->is_borrowed && copy->stale_count ? mapping_holding(copy->host) : NULL;
  if (lender)
    lender->version++;
  for (size_t k = 0; k < copy->stale_count; k++)
    TRY(transfer(copy, common(copy->stale[k], within), true));
  return 0;
}

static int fetch_all(struct copy *copy) {
  if (is_empty(copy->dirty))
    return 0;
  TRY(upload_stale(copy, copy->dirty));
  TRY(transfer(copy, copy->dirty, false));
  struct mapping *lender = copy->is_borrowed ? mapping_holding(copy->host) : NULL;
  if (lender)
    writes_forget(lender, copy->host);
  copy->dirty = (struct range){0, 0};
  return 0;
}

static int fetch(struct copy *copy, struct range range) {
  range = common(range, copy->dirty);
  if (is_empty(range))
    return 0;
  bool is_small = 2 * size_of(range) < size_of(copy->dirty);
  if (!is_small || ++copy->small_reads > small_transfers_worth(size_of(copy->dirty)))
    return fetch_all(copy);
  TRY(upload_stale(copy, range));
  return transfer(copy, range, false);
}

/* Returns false if the list is full, and the bytes between its pieces may be newer on the device. */
static bool note_stale(struct copy *copy, struct range range) {
  range = common(range, copy->host);
  for (struct range *piece = copy->stale + copy->stale_count; piece-- > copy->stale;)
    if (range.start <= piece->end && piece->start <= range.end)
      return *piece = hull(*piece, range), true;
  if (copy->stale_count == MOST_PIECES && !is_empty(copy->dirty))
    return false;
  if (copy->stale_count == MOST_PIECES)
    while (copy->stale_count)
      range = hull(range, copy->stale[--copy->stale_count]);
  copy->stale[copy->stale_count++] = range;
  return true;
}

static void forget(struct copy **place) {
  struct copy *copy = *place;
  *place = copy->next;
  if (!copy->is_borrowed) {
    device_release(copy->first.buffer);
    kept_bytes -= size_of(copy->host);
    kept_count--;
  }
  free(copy->exchanged);
  free(copy);
}

/* Leave each copy's bytes where they belong: a kept one's on the host, and a borrowed one's in its mapping. */
int settle(struct range range, bool kept, bool borrowed) {
  for (struct copy **place = &copies, *copy; (copy = *place);)
    if (overlap(copy->host, range) && (copy->is_borrowed ? borrowed : kept)) {
      TRY(copy->is_borrowed ? upload_stale(copy, copy->host) : fetch_all(copy));
      forget(place);
    } else {
      place = &copy->next;
    }
  watch_if_needed();
  return 0;
}

int kept_give_up(struct range range) { return copies ? settle(range, true, false) : 0; }

int kept_flush(void) {
  TRY(pack_flush());
  return settle(ALL_MEMORY, true, true);
}

void kept_discard(struct range range) {
  pack_discard(range);
  for (struct copy **place = &copies, *copy; (copy = *place);)
    if (overlap(copy->host, range))
      forget(place);
    else
      place = &copy->next;
  watch_if_needed();
}

struct copy *copy_overlapping(struct range range) {
  struct copy *copy = copies;
  while (copy && !overlap(copy->host, range))
    copy = copy->next;
  return copy;
}

static struct copy *add_copy(struct range range, struct place first) {
  struct copy *copy = allocate(1, sizeof *copy);
  *copy = (struct copy){.host = range, .first = first, .next = copies};
  return copies = copy;
}

static bool may_borrow(void) { return watching & nomp_in_region && mapped_bytes; }

static void borrow(struct range range) {
  for (struct mapping *mapping; (mapping = mapping_lowest(range)); range.start = mapping->host.end)
    if (!mapping->expired && !is_window(mapping) && !mapping->openmp.is_owner &&
        !copy_overlapping(mapping->host)) {
      struct copy *copy = add_copy(mapping->host, mapping->first);
      copy->is_borrowed = true;
      copy->dirty = writes_bound(mapping);
    }
}

int touch_copies(struct range range, bool writes) {
  for (struct copy *copy = copies; copy; copy = copy->next) {
    TRY(fetch(copy, range));
    if (writes && overlap(copy->host, range) && !note_stale(copy, range)) {
      TRY(fetch_all(copy));
      note_stale(copy, range);
    }
  }
  return pack_touch(range, writes);
}

bool host_has_taken_over(void) { return is_idle(kept_bytes + pack_size()); }

int leave_to_host(void) {
  count_takeover();
  TRY(pack_flush());
  return settle(ALL_MEMORY, true, false);
}

bool needs_lock_to_touch(struct range range, bool writes) {
  struct copy *copy = copy_overlapping(range);
  if (count_touch(), host_has_taken_over() || pack_needs_lock_to_touch(range, writes))
    return true;
  if (!copy)
    return may_borrow();
  return !covers(copy->host, range) || overlap(copy->dirty, range) || (writes && !note_stale(copy, range));
}

int kept_touch(struct range range, bool writes) {
  if (host_has_taken_over() && !is_launching)
    TRY(leave_to_host());
  if (!is_launching && may_borrow())
    borrow(range);
  return touch_copies(range, writes);
}

int keep(struct need need) {
  struct copy *old = copy_overlapping(need.object);
  if (old && covers(old->host, need.used))
    return 0;
  bool is_whole = old || size_of(need.object) < MAX((size_t)SMALL_OBJECT, WHOLE_FROM_ONE_IN * size_of(need.used));
  struct range range = is_whole && !mapping_overlapping(need.object) ? need.object : need.used;
  for (const struct copy *copy = copies; copy; copy = copy->next)
    range = overlap(copy->host, range) ? hull(range, copy->host) : range;
  TRY(settle(range, true, false));
  if (pack_overlaps(range))
    return 0;
  size_t skew = range.start % 8;
  void *buffer;
  if (backend->allocate(round_up(skew + size_of(range), 16), false, &buffer))
    return settle(ALL_MEMORY, true, false); /* the launch moves them itself, or says that they do not fit */
  kept_bytes += size_of(range);
  kept_count++;
  struct copy *copy = add_copy(range, (struct place){buffer, (int64_t)skew});
  copy->exchanged = shares_memory() ? allocate(size_of(range), 1) : NULL;
  return transfer(copy, range, true);
}

int lend_to_launch(struct copy *copy, uintptr_t pointer) {
  if (!copy->in_launch) {
    TRY(upload_stale(copy, copy->host));
    copy->stale_count = 0;
    copy->in_launch = mapping_adopt(copy->host, copy->first);
    copy->in_launch->is_temporary = true;
  }
  mapping_link(copy->in_launch, pointer);
  return 0;
}

bool is_only_kept(struct range range) {
  const struct copy *copy = copy_overlapping(range);
  return copy && copy->in_launch && covers(copy->host, range);
}

int make_room(void) { return kept_count > MOST_COPIES ? settle(ALL_MEMORY, true, false) : 0; }

void take_back_from_launch(void) {
  for (struct copy *copy = copies; copy; copy = copy->next)
    if (copy->in_launch) {
      mapping_drop(copy->in_launch);
      copy->in_launch = NULL;
    }
}
