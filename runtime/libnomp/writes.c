#include "writes.h"

enum { LARGEST_REMEMBERED = 4096, MOST_WRITES = 32 };

/* `host` holds the host's bytes as they were at the write, if those are few, and then room for the device's. */
struct write {
  struct reach reach;
  char *host;
  bool fetched;
  struct write *next;
};

/* The lowest run of the reach's bytes in `range`. */
static struct range first_piece(struct reach reach, struct range range) {
  range = common(reach.range, range);
  if (!reach.part_count || is_empty(range))
    return range;
  int64_t size = (int64_t)reach.element, inside = (int64_t)(range.start - reach.base) % size;
  uintptr_t element = range.start - (uintptr_t)(inside < 0 ? inside + size : inside);
  for (size_t k = 0; k < 2 * reach.part_count; k++) {
    const int64_t *part = reach.parts + 2 * (k % reach.part_count);
    struct range piece = common(range, range_from(element + k / reach.part_count * reach.element, part[0], part[1]));
    if (!is_empty(piece))
      return piece;
  }
  return (struct range){0, 0};
}

bool reach_meets(struct reach reach, struct range range) { return !is_empty(first_piece(reach, range)); }

bool reach_meets_value(struct reach reach, struct range range, size_t holder) {
  struct range first = range_from(reach.base, 0, (int64_t)reach.element);
  bool fits = holder && holder <= reach.element;
  return (fits || overlap(first, range) || overlap(reach.certain, range)) && reach_meets(reach, range);
}

static void remove_write(struct write **place) {
  struct write *write = *place;
  *place = write->next;
  free(write->host);
  free(write);
}

static struct write *add_write(struct write **place, struct reach reach, const char *host) {
  struct write *write = allocate(1, sizeof *write);
  *write = (struct write){reach, host ? allocate(2, size_of(reach.range)) : NULL, false, *place};
  if (host)
    memcpy(write->host, host, size_of(reach.range));
  return *place = write;
}

/* Many scattered writes become one that covers them all. */
static void merge_oldest(struct write *write) {
  const struct reach *other = &write->next->reach;
  write->reach.range.start = MIN(write->reach.range.start, other->range.start);
  write->reach.range.end = MAX(write->reach.range.end, other->range.end);
  write->reach.certain = write->reach.range;
  if (write->reach.parts != other->parts || (write->reach.base - other->base) % MAX(other->element, 1))
    write->reach.part_count = 0;
  free(write->host);
  write->host = NULL;
  remove_write(&write->next);
}

void writes_record(struct mapping *mapping, const struct reach *reach) {
  if (is_empty(reach->range) || mapping->adopted || is_window(mapping))
    return;
  const char *host = size_of(reach->range) <= LARGEST_REMEMBERED ? (const char *)reach->range.start : NULL;
  bool is_known = false;
  int count = 0;
  for (struct write *write = mapping->writes; write; write = write->next) {
    write->fetched = false;
    if (!is_known && !memcmp(&write->reach, reach, sizeof *reach)) {
      is_known = true;
      if (host && write->host)
        memcpy(write->host, host, size_of(reach->range));
    } else if (++count >= MOST_WRITES && write->next) {
      merge_oldest(write);
    }
  }
  if (!is_known)
    add_write(&mapping->writes, *reach, host);
}

struct range writes_bound(const struct mapping *mapping) {
  struct range bound = mapping->adopted ? mapping->host : mapping->row_writes;
  for (const struct write *write = mapping->writes; write; write = write->next)
    bound = hull(bound, write->reach.range);
  return common(bound, mapping->host);
}

void writes_forget(struct mapping *mapping, struct range range) {
  if (overlap(mapping->row_writes, range) == size_of(mapping->row_writes))
    mapping->row_writes = (struct range){0, 0};
  for (struct write **place = &mapping->writes, *write; (write = *place);) {
    struct range old = write->reach.range, rests[2] = {{old.start, range.start}, {range.end, old.end}};
    if (!overlap(old, range)) {
      place = &write->next;
      continue;
    }
    for (int k = 0; k < 2; k++) {
      struct reach rest = write->reach;
      rest.range = rests[k];
      if (!is_empty(rest.range))
        add_write(&write->next, rest, write->host ? write->host + (rest.range.start - old.start) : NULL);
    }
    remove_write(place);
  }
}

void writes_move(struct mapping *into, struct mapping *from) {
  struct write **last = &into->writes;
  into->row_writes = hull(into->row_writes, from->row_writes);
  while (*last)
    last = &(*last)->next;
  *last = from->writes;
  from->writes = NULL;
}

static int apply(const struct mapping *mapping, struct write *write, struct range range, char *copy,
                 bool *found) {
  struct range whole = write->reach.range, rest = range;
  for (struct range piece; !is_empty(piece = first_piece(write->reach, rest)); rest.start = piece.end) {
    char *to = copy + (piece.start - range.start);
    size_t at = piece.start - whole.start;
    if (write->host && memcmp(write->host + at, (const void *)piece.start, size_of(piece)))
      continue;
    *found = true;
    if (!write->host) {
      TRY(device_read(to, place_of(mapping, piece.start), size_of(piece)));
      continue;
    }
    char *fetched = write->host + size_of(whole);
    if (!write->fetched)
      TRY(device_read(fetched, place_of(mapping, whole.start), size_of(whole)));
    write->fetched = !mapping->exposed;
    memcpy(to, fetched + at, size_of(piece));
  }
  return 0;
}

int writes_apply(struct mapping *mapping, struct range range, size_t holder, char *copy, bool *found) {
  for (struct write *write = mapping->writes; write; write = write->next)
    if (reach_meets_value(write->reach, range, holder))
      TRY(apply(mapping, write, range, copy, found));
  return 0;
}

/* A large array of numbers holds no pointer. Its mapping was left behind by memory that has been freed. */
int writes_load(const struct mapping *mapping, struct range range, size_t holder, char *copy) {
  bool found;
  for (struct write *write = mapping->writes; write; write = write->next)
    if ((write->host || write->reach.part_count) && reach_meets_value(write->reach, range, holder))
      TRY(apply(mapping, write, range, copy, &found));
  return 0;
}
