/* `exchanged` has the buffer's bytes as they last crossed, so only those that a kernel changed come back. */
#include "pack.h"

#include "economy.h"
#include "kept.h"

enum { ALIGNMENT = 32 };

/* A piece whose memory has ended is empty. `stale` is what the host has written since it crossed. */
struct piece {
  struct range range, stale;
  size_t offset;
  bool is_dirty;
  struct mapping *mapping;
};

static __thread struct pack {
  struct piece *pieces;
  size_t count, size, ended, small_transfers;
  bool is_dirty, is_lent, is_stale;
  uint64_t layout, fetches;
  char *exchanged;
  void *buffer;
} *pack;

#define EACH_PIECE(piece) for (struct piece *piece = pack->pieces; piece < pack->pieces + pack->count; piece++)
#define EACH_MEETING(piece, bytes)                                                                           \
  for (struct piece *piece = first_after((bytes).start);                                                     \
       piece < pack->pieces + pack->count && piece->range.start < (bytes).end; piece++)

size_t pack_size(void) { return pack ? pack->size : 0; }

uint64_t pack_layout(void) { return pack ? pack->layout : 0; }

static void rename_layout(void) {
  static _Atomic uint64_t latest;
  pack->layout = ++latest;
}

uint64_t pack_fetches(void) { return pack->fetches; }

bool pack_is_dirty(void) { return pack && pack->is_dirty; }

bool is_packed(const struct mapping *mapping) { return pack && mapping->first.buffer == pack->buffer; }

static struct piece *first_after(uintptr_t address) {
  size_t low = 0, high = pack->count;
  while (low < high)
    if (pack->pieces[(low + high) / 2].range.end <= address)
      low = (low + high) / 2 + 1;
    else
      high = (low + high) / 2;
  return pack->pieces + low;
}

static size_t offset_of(const struct piece *piece, uintptr_t address) {
  return piece->offset + (address - piece->range.start);
}

static int send(size_t offset, size_t size) {
  return timed_transfer((struct place){pack->buffer, (int64_t)offset}, pack->exchanged + offset, size, true);
}

static void stage(struct piece *piece, struct range range) {
  memcpy(pack->exchanged + offset_of(piece, range.start), (const void *)range.start, size_of(range));
}

static int send_stale(struct piece *piece) {
  struct range stale = piece->stale;
  piece->stale = (struct range){0, 0};
  if (is_empty(stale))
    return 0;
  stage(piece, stale);
  return send(offset_of(piece, stale.start), size_of(stale));
}

static void take(const struct piece *piece, struct range range, const char *after) {
  char *before = pack->exchanged + offset_of(piece, range.start);
  merge_changes((char *)range.start, before, after, size_of(range));
  memcpy(before, after, size_of(range));
}

static int fetch(const struct piece *piece, struct range range, struct place place) {
  char *after = reallocate(NULL, size_of(range), 1);
  int status = timed_transfer(place, after, size_of(range), false);
  if (!status)
    take(piece, range, after);
  free(after);
  return status;
}

static int fetch_all(void) {
  size_t first = pack->size, end = 0;
  EACH_PIECE(piece) {
    first = piece->is_dirty ? MIN(first, piece->offset) : first;
    end = piece->is_dirty ? MAX(end, offset_of(piece, piece->range.end)) : end;
  }
  pack->is_dirty = false;
  pack->fetches++;
  if (end <= first)
    return 0;
  char *after = reallocate(NULL, end - first, 1);
  int status = timed_transfer((struct place){pack->buffer, (int64_t)first}, after, end - first, false);
  EACH_PIECE(piece) {
    if (piece->is_dirty && !status)
      take(piece, piece->range, after + (piece->offset - first));
    piece->is_dirty = false;
  }
  free(after);
  return status;
}

int pack_flush(void) {
  if (!pack)
    return 0;
  int status = fetch_all();
  if (pack->buffer)
    device_release(pack->buffer);
  free(pack->pieces);
  free(pack->exchanged);
  free(pack);
  pack = NULL;
  return status;
}

static void note_stale(struct piece *piece, struct range part) {
  piece->stale = hull(piece->stale, part);
  pack->is_stale = true;
}

static bool adjoins(struct range a, struct range b) { return is_empty(a) || (a.start <= b.end && b.start <= a.end); }

bool pack_needs_lock_to_touch(struct range range, bool writes) {
  if (!pack)
    return false;
  EACH_MEETING(piece, range) {
    if (piece->is_dirty)
      return true;
    if (writes)
      note_stale(piece, common(range, piece->range));
  }
  return false;
}

int pack_touch(struct range range, bool writes) {
  if (!pack)
    return 0;
  EACH_MEETING(piece, range) {
    struct range part = common(range, piece->range);
    if (piece->is_dirty && ++pack->small_transfers > small_transfers_worth(pack->size))
      TRY(fetch_all());
    if (piece->is_dirty && !is_empty(part))
      TRY(fetch(piece, part, (struct place){pack->buffer, (int64_t)offset_of(piece, part.start)}));
    if (piece->is_dirty && size_of(part) == size_of(piece->range))
      piece->is_dirty = false, pack->fetches++;
    if (writes && piece->is_dirty && !adjoins(piece->stale, part)) /* the device's bytes between may be newer */
      TRY(send_stale(piece));
    if (writes)
      note_stale(piece, part);
  }
  return 0;
}

void pack_discard(struct range range) {
  if (!pack)
    return;
  EACH_MEETING(piece, range) {
    pack->ended += size_of(piece->range);
    *piece = (struct piece){.range = {piece->range.start, piece->range.start}};
    rename_layout();
  }
}

int pack_refresh(void) {
  size_t count = 0;
  pack->small_transfers = 0;
  if (!pack->is_stale)
    return 0;
  pack->is_stale = false;
  EACH_PIECE(piece) { count += !is_empty(piece->stale); }
  if (count <= small_transfers_worth(pack->size)) {
    EACH_PIECE(piece) { TRY(send_stale(piece)); }
    return 0;
  }
  TRY(fetch_all());
  EACH_PIECE(piece) {
    if (!is_empty(piece->stale))
      stage(piece, piece->stale);
    piece->stale = (struct range){0, 0};
  }
  return send(0, pack->size);
}

/* The piece that holds all of a range. `is_cut` is set if pieces hold only parts of it. */
static struct piece *piece_holding(struct range range, bool *is_cut) {
  EACH_MEETING(piece, range) {
    if (overlap(piece->range, range) == size_of(range))
      return piece;
    *is_cut |= overlap(piece->range, range) > 0;
  }
  return NULL;
}

bool pack_overlaps(struct range range) {
  bool is_cut = false;
  return pack && (piece_holding(range, &is_cut) || is_cut);
}

static int by_place(const void *left, const void *right) {
  return by_start(&((const struct piece *)left)->range, &((const struct piece *)right)->range);
}

/* What is on the device already moves to the larger buffer there. */
static int extend(const struct range *ranges, size_t count) {
  struct piece *pieces = allocate(pack->count + count, sizeof *pieces), *next = pieces;
  size_t size = pack->size;
  bool is_cut = false;
  for (const struct range *range = ranges; range < ranges + count; range++)
    if (!piece_holding(*range, &is_cut)) {
      *next = (struct piece){.range = *range, .offset = size + range->start % 8};
      size = round_up(offset_of(next++, range->end), ALIGNMENT);
    }
  void *buffer;
  int status = next == pieces ? 0 : backend->allocate(size, false, &buffer);
  if (status || next == pieces) {
    free(pieces);
    return status ? fail(status, "cannot allocate %zu bytes of device memory for a kernel's rows: %s", size,
                         failure.message.data)
                  : 0;
  }
  size_t old_size = pack->size;
  pack->exchanged = reallocate(pack->exchanged, size, 1);
  memset(pack->exchanged + old_size, 0, size - old_size);
  for (struct piece *piece = pieces; piece < next; piece++)
    stage(piece, piece->range);
  EACH_PIECE(piece) {
    if (!is_empty(piece->range))
      *next++ = *piece;
  }
  if (pack->buffer) {
    qsort(pieces, (size_t)(next - pieces), sizeof *pieces, by_place);
    status = device_copy((struct place){buffer, 0}, (struct place){pack->buffer, 0}, old_size);
    status = status ? status : device_sync();
    device_release(pack->buffer);
  }
  free(pack->pieces);
  pack->pieces = pieces, pack->count = (size_t)(next - pieces), pack->size = size, pack->buffer = buffer;
  rename_layout();
  return status ? status : send(old_size, size - old_size);
}

static void lend(struct piece *piece) {
  if (piece->mapping)
    return;
  piece->mapping = mapping_adopt(piece->range, (struct place){pack->buffer, (int64_t)piece->offset});
  piece->mapping->is_temporary = pack->is_lent = true;
}

int pack_lend(const struct range *ranges, size_t count) {
  bool is_cut = false;
  for (size_t k = 0; pack && k < count; k++)
    piece_holding(ranges[k], &is_cut);
  if (pack && (is_cut || 2 * pack->ended > pack->size))
    TRY(pack_flush());
  if (!count)
    return 0;
  pack = pack ? pack : allocate(1, sizeof *pack);
  TRY(pack_refresh());
  int status = extend(ranges, count);
  for (size_t k = 0; !status && k < count; k++)
    lend(piece_holding(ranges[k], &is_cut));
  if (!pack->size)
    pack_flush();
  return status;
}

int pack_lend_array(struct range range) {
  bool is_cut = false;
  struct piece *piece = pack && !is_empty(range) ? piece_holding(range, &is_cut) : NULL;
  if (piece && !piece->mapping) {
    TRY(send_stale(piece));
    lend(piece);
  }
  /* The launch moves it by itself, or says that it cannot. */
  return is_cut ? pack_touch(range, true) : 0;
}

int pack_return(void) {
  int status = 0;
  if (!pack || !pack->is_lent)
    return 0;
  EACH_PIECE(piece) {
    struct mapping *mapping = piece->mapping;
    if (mapping && mapping->version && is_packed(mapping)) {
      piece->is_dirty = pack->is_dirty = true;
      piece->stale = (struct range){0, 0};
    } else if (mapping && mapping->version && !status) { /* it has moved, to join mapped rows */
      status = fetch(piece, piece->range, mapping->first);
      note_stale(piece, piece->range);
      piece->is_dirty = false, pack->fetches++;
    }
    if (mapping)
      mapping_drop(mapping);
    piece->mapping = NULL;
  }
  pack->is_lent = false;
  return status;
}

void pack_note_write(struct range row) {
  EACH_MEETING(piece, row) { piece->is_dirty = pack->is_dirty = true; }
}
