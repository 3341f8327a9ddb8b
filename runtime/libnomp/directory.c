/* Tell a kernel where its rows are on the device, in a cuckoo hash table: a key is in one of two slots, so a
   lookup has no loop. `nomp.codegen.lower.rows` writes the same lookup into the kernel. */
#include "rows.h"

enum { POSITION_SHIFT = 56, MOST_MOVES = 200, SPARE_ALIGNMENT = 256 };
static const uint64_t REMIX = 0x9e3779b97f4a7c15u;

/* The pointer's place on the device, and the bounds of its row there. */
struct entry {
  uint64_t key;
  int64_t address, start, end;
};

static uint64_t remixed(uint64_t value) { return (value ^ value >> 32) * REMIX; }

static size_t slot_of(const struct directory *directory, uint64_t key, bool is_second) {
  uint64_t once = remixed(key * directory->seed);
  return ((is_second ? remixed(once) : once) >> 32) * directory->count >> 32;
}

static bool enter(const struct directory *directory, struct entry *entries, struct entry entry) {
  size_t slot = slot_of(directory, entry.key, true);
  if (entries[slot].key != entry.key)
    slot = slot_of(directory, entry.key, false);
  for (int moves = 0; moves < MOST_MOVES; moves++) {
    struct entry evicted = entries[slot];
    entries[slot] = entry;
    if (!evicted.key || evicted.key == entry.key)
      return true;
    entry = evicted;
    slot = slot_of(directory, entry.key, slot == slot_of(directory, entry.key, false));
  }
  return false;
}

/* An offset in the row's buffer, where buffers have no address. */
static int64_t address_of(const struct row *row, uintptr_t host) {
  struct place place = row->mapping ? place_of(row->mapping, host) : (struct place){(void *)host, 0};
  return (int64_t)((backend->retain ? 0 : (uintptr_t)place.buffer) + (uintptr_t)place.offset);
}

static bool is_listed(const struct kernel *kernel, const struct survey *survey, size_t k) {
  return is_made_of_rows(&kernel->signature.parameters[k]) && !(survey->rows[k].findings & IN_PLACE);
}

static bool enter_all(const struct kernel *kernel, const struct survey *survey, const struct directory *directory,
                      struct entry *entries) {
  for (size_t k = 0; k < survey->count; k++)
    for (size_t j = 0; is_listed(kernel, survey, k) && j < survey->rows[k].count; j++) {
      const struct row *row = &survey->rows[k].items[j];
      struct entry entry = {row->pointer + ((uint64_t)k << POSITION_SHIFT), address_of(row, row->pointer),
                            address_of(row, row->whole.start), address_of(row, row->whole.end)};
      if (!enter(directory, entries, entry))
        return false;
    }
  return true;
}

int directory_make(const struct kernel *kernel, const struct survey *survey, struct directory *directory) {
  size_t rows = 0, widest = 0;
  for (size_t k = 0; k < survey->count; k++)
    if (is_listed(kernel, survey, k)) {
      rows += survey->rows[k].count;
      widest = MAX(widest, kernel->signature.parameters[k].size + SPARE_ALIGNMENT);
    }
  *directory = (struct directory){.seed = REMIX, .count = rows * 5 / 2 + 1};
  if (!widest)
    return 0;
  struct entry *entries;
  while (!enter_all(kernel, survey, directory, entries = allocate(directory->count, sizeof *entries))) {
    free(entries);
    directory->seed = remixed(directory->seed) | 1;
    directory->count += directory->count / 8 + 1;
  }
  size_t size = directory->count * sizeof *entries, spare = round_up(size, SPARE_ALIGNMENT);
  int status = backend->allocate(round_up(spare + widest, 16), false, &directory->buffer);
  if (status)
    directory->buffer = NULL;
  else
    status = device_write((struct place){directory->buffer, 0}, entries, size, true);
  directory->spare = (int64_t)((backend->retain ? 0 : (uintptr_t)directory->buffer) + spare);
  free(entries);
  return status;
}
