/* Data clauses: sections, reference counts and attachment, on the one table of mappings.

   A directive's items are first cut into contiguous pieces, largest first, so that a struct is mapped
   before its members and the order of the clauses does not matter.

   OpenMP has one reference count, which is kept in `dynamic` and changes once for each directive. There a
   `structured` reference stands for its infinite count. */
#include "directives.h"

struct piece {
  const char *label;
  int action;
  struct range range;
  uintptr_t base, holder;
  bool is_held, is_new;
};

struct nomp_region {
  const char *file;
  int line;
  struct piece *pieces;
  size_t count, capacity;
  struct private_copy {
    struct private_copy *next;
    struct range range;
    _Alignas(64) char bytes[];
  } *copies;
};

enum { MOVES = nomp_to | nomp_from };

static void add_piece(struct nomp_region *list, struct piece piece) {
  if (list->count == list->capacity)
    list->pieces = reallocate(list->pieces, list->capacity = 2 * list->capacity + 8, sizeof piece);
  list->pieces[list->count++] = piece;
}

static int extent_range(const char *label, uintptr_t base, const struct nomp_extent *extent,
                        struct range *range) {
  int64_t first, bytes, last;
  if (extent->length < 0)
    return fail(NOMP_USER_INPUT_IS_INVALID, "`%s` has the negative length %lld", label, extent->length);
  if (__builtin_mul_overflow(extent->start, extent->size, &first) ||
      __builtin_mul_overflow(extent->length, extent->size, &bytes) ||
      __builtin_add_overflow(first, bytes, &last))
    return fail(NOMP_USER_INPUT_IS_INVALID, "`%s` is larger than any memory", label);
  *range = range_from(base, first, last);
  return 0;
}

/* Whether these extents take all of each element of the extent before them. */
static bool take_whole_rows(const struct nomp_extent *extents, int rank) {
  for (int k = 0; k < rank; k++)
    if (extents[k].of_pointer || extents[k].start ||
        (unsigned long long)extents[k].length * extents[k].size != extents[k].whole)
      return false;
  return true;
}

/* In OpenMP, an empty section stands for the mapping that it lies in, and moves nothing. */
static void cut_empty_section(struct nomp_region *list, struct piece piece,
                              const struct nomp_extent *extent) {
  piece.range = range_from(piece.base + (uintptr_t)extent->start * extent->size, 0, 1);
  piece.action &= ~(MOVES | nomp_allocates);
  if (piece.action & nomp_openmp && mapping_holding(piece.range))
    add_piece(list, piece);
}

static int cut_section(struct nomp_region *list, struct piece piece, const struct nomp_extent *extents,
                       int rank) {
  if (!piece.base)
    return 0;
  TRY(extent_range(piece.label, piece.base, extents, &piece.range));
  if (is_empty(piece.range)) {
    cut_empty_section(list, piece, extents);
    return 0;
  }
  if (take_whole_rows(extents + 1, rank - 1)) {
    add_piece(list, piece);
    return 0;
  }
  /* The rows move one by one. What holds them is only mapped, and pointers to them are never copied back. */
  struct piece outer = piece;
  outer.action &= extents[1].of_pointer ? ~nomp_from : ~MOVES;
  if (extents[1].of_pointer && piece.action & nomp_allocates) /* which attaches the rows */
    outer.action |= nomp_to | nomp_always;
  /* `table[r][0:n]` names a row, and leaves the table to another clause. */
  bool is_one_pointer = extents[1].of_pointer && extents->length == 1;
  if (!is_one_pointer && (piece.action & nomp_allocates || extents[1].of_pointer || mapping_holding(outer.range)))
    add_piece(list, outer);
  for (uintptr_t row = outer.range.start; row < outer.range.end; row += extents->size) {
    piece.base = extents[1].of_pointer ? *(const uintptr_t *)row : row;
    piece.holder = is_one_pointer ? row : 0;
    TRY(cut_section(list, piece, extents + 1, rank - 1));
  }
  return 0;
}

/* A bare pointer names the variable, whose value kernels always take from the host. Programs also write it
   to mean the array, so where the variable is not mapped it stands for the mapping that it points into. */
static void cut_pointer(struct nomp_region *list, struct piece piece) {
  uintptr_t target = *(const uintptr_t *)piece.base;
  const struct mapping *mapping = mapping_holding(range_from(target, 0, 1));
  piece.range = range_from(piece.base, 0, sizeof target);
  if (piece.action & nomp_allocates || mapping_holding(piece.range) || !mapping) {
    piece.action &= ~(nomp_from | nomp_required);
  } else {
    piece.base = target;
    piece.range = mapping->host;
  }
  add_piece(list, piece);
}

static int larger_first(const void *left, const void *right) {
  const struct range *a = &((const struct piece *)left)->range, *b = &((const struct piece *)right)->range;
  return (a->end - a->start < b->end - b->start) - (a->end - a->start > b->end - b->start);
}

static int cut(struct nomp_region *list, const struct nomp_item *items, int count) {
  for (const struct nomp_item *item = items; item < items + count; item++) {
    struct piece piece = {.label = item->label, .action = item->action, .base = (uintptr_t)item->base};
    if (item->action & nomp_openmp && memory_is_unified)
      piece.action &= ~(nomp_allocates | nomp_required);
    if (item->action & nomp_attaches) {
      add_piece(list, (struct piece){.label = item->label, .holder = piece.base});
    } else if (item->rank) {
      piece.holder = item->extents->of_pointer ? (uintptr_t)item->holder : 0;
      piece.action &= item->extents->of_pointer ? ~nomp_is_member : ~0;
      TRY(cut_section(list, piece, item->extents, item->rank));
    } else if (item->action & nomp_is_pointer) {
      cut_pointer(list, piece);
    } else if (piece.base && item->size) {
      piece.range = range_from(piece.base, 0, (int64_t)item->size);
      add_piece(list, piece);
    }
  }
  if (list->count)
    qsort(list->pieces, list->count, sizeof *list->pieces, larger_first);
  return 0;
}

/* Leaves `mapping` null for an absent piece that may be so. */
static int find_piece(const struct piece *piece, struct mapping **mapping) {
  mappings_drop_expired(piece->range);
  if ((*mapping = mapping_holding(piece->range)))
    return 0;
  const struct mapping *other = mapping_overlapping(piece->range);
  if (other)
    return fail(NOMP_USER_MAP_OP_IS_INVALID,
                "`%s` is only partly present on the device: a mapping holds %zu of its %zu bytes\n"
                "help: map the whole range in one clause",
                piece->label, overlap(other->host, piece->range), piece->range.end - piece->range.start);
  if (piece->action & nomp_required)
    return fail(
        NOMP_USER_MAP_PTR_IS_INVALID,
        "`%s` is not present on the device\nhelp: map it first, in a `data` or `enter data` directive",
        piece->label);
  return 0;
}

/* Kernels follow pointers by their host value. So attaching and detaching both put that value in the
   device's copy of the pointer, which also keeps it safe when the struct is copied back. */
static int attach(const struct nomp_region *list) {
  for (const struct piece *piece = list->pieces; piece < list->pieces + list->count; piece++) {
    struct range range = {piece->holder, piece->holder + sizeof(void *)};
    struct mapping *mapping =
        piece->holder && !(piece->action & nomp_required) ? mapping_holding(range) : NULL;
    if (!mapping)
      continue;
    bool is_agreed = mapping->version == mapping->openmp.agreed;
    TRY(mapping_transfer(mapping, range, NOMP_TO));
    mapping->openmp.agreed += is_agreed;
    mapping->openmp.holds_pointers = true;
  }
  return 0;
}

static int transfer(const struct nomp_region *list, const struct piece *piece, struct mapping *mapping,
                    int direction) {
  if (piece->action & nomp_openmp && direction == NOMP_FROM) {
    if (is_blank(mapping))
      return 0;
    note_device_use(mapping, list->file, list->line, piece->label);
  }
  TRY(mapping_transfer(mapping, piece->range, direction));
  mapping->openmp.agreed = mapping->version;
  mapping->openmp.host_write = 0;
  mapping->openmp.declared = NULL;
  return 0;
}

static uint64_t directive_number;

static void count_reference(const struct piece *piece, struct mapping *mapping, bool is_structured,
                            int step) {
  bool is_openmp = piece->action & nomp_openmp;
  long *count = is_structured && !is_openmp ? &mapping->structured : &mapping->dynamic;
  if (!is_openmp || mapping->openmp.counted != directive_number) {
    *count = MAX(*count + step, 0);
    mapping->openmp.regions += is_openmp && is_structured ? step : 0;
  }
  mapping->openmp.counted = directive_number;
  if (step < 0 && piece->action & nomp_finalizes)
    *count = 0;
}

static int create(const struct piece *piece, struct mapping **mapping) {
  TRY(mapping_create(piece->label, piece->range, !(piece->action & nomp_to), mapping));
  members_are_mapped |= (*mapping)->is_member = piece->action & nomp_is_member;
  if (piece->action & nomp_openmp)
    openmp_owns(*mapping);
  return 0;
}

static int enter_pieces(struct nomp_region *list, bool is_structured) {
  struct piece *end = list->pieces + list->count;
  for (struct piece *piece = list->pieces; piece < end; piece++) {
    struct mapping *mapping;
    TRY(find_piece(piece, &mapping));
    if (!mapping && piece->action & nomp_allocates)
      TRY(create(piece, &mapping));
    if (!mapping)
      continue;
    piece->is_held = true;
    piece->is_new = !mapping->structured && !mapping->dynamic;
    mapping_link(mapping, piece->base);
    if (piece->action & nomp_to && (piece->is_new || piece->action & nomp_always))
      TRY(transfer(list, piece, mapping, NOMP_TO));
  }
  directive_number++;
  for (struct piece *piece = list->pieces; piece < end; piece++)
    if (piece->is_held)
      count_reference(piece, mapping_holding(piece->range), is_structured, 1);
  return attach(list);
}

static int exit_pieces(struct nomp_region *list, bool is_structured) {
  struct piece *end = list->pieces + list->count;
  struct mapping *mapping;
  TRY(attach(list));
  directive_number++;
  for (struct piece *piece = list->pieces; piece < end; piece++) {
    if (is_structured && piece->action & nomp_openmp && !mapping_holding(piece->range)) {
      piece->is_held = false; /* `exit data` has ended it */
      continue;
    }
    TRY(find_piece(piece, &mapping));
    if (!(piece->is_held = mapping && (piece->is_held || !is_structured)))
      continue;
    count_reference(piece, mapping, is_structured, -1);
    if (mapping->openmp.regions > 0 && !mapping->dynamic && !mapping->structured)
      warn_once(list->file, list->line,
                formatted("this ends the mapping of `%s`, which a `target data` region made\n"
                          "help: OpenMP has one reference count; pair each `exit data` with an `enter data`",
                          piece->label));
  }
  for (struct piece *piece = list->pieces; piece < end; piece++)
    if (piece->is_held && piece->action & nomp_from && (mapping = mapping_holding(piece->range)) &&
        (piece->action & nomp_always || !(mapping->structured || mapping->dynamic)))
      TRY(transfer(list, piece, mapping, NOMP_FROM));
  for (struct piece *piece = list->pieces; piece < end; piece++)
    if (piece->is_held && (mapping = mapping_holding(piece->range)) && !mapping->structured &&
        !mapping->dynamic)
      mapping_drop(mapping);
  return 0;
}

static int update_pieces(struct nomp_region *list, bool is_structured) {
  (void)is_structured;
  for (const struct piece *piece = list->pieces; piece < list->pieces + list->count; piece++) {
    struct mapping *mapping;
    TRY(find_piece(piece, &mapping));
    if (mapping && piece->action & MOVES)
      TRY(transfer(list, piece, mapping, piece->action & nomp_to ? NOMP_TO : NOMP_FROM));
  }
  return 0;
}

static int unstructured(int (*apply)(struct nomp_region *, bool), const char *file, int line,
                        const struct nomp_item *items, int count) {
  struct nomp_region list = {.file = file, .line = line};
  int status = cut(&list, items, count);
  status = status ? status : apply(&list, false);
  free(list.pieces);
  return status;
}

int data_enter(const struct nomp_item *items, int count) {
  return unstructured(enter_pieces, "", 0, items, count);
}

int data_exit(const struct nomp_item *items, int count) {
  return unstructured(exit_pieces, "", 0, items, count);
}

int data_update(const struct nomp_item *items, int count) {
  return unstructured(update_pieces, "", 0, items, count);
}

void nomp_data_enter(const char *file, int line, const struct nomp_item *items, int count) {
  IN_TURN(file, line, unstructured(enter_pieces, file, line, items, count));
}

void nomp_data_exit(const char *file, int line, const struct nomp_item *items, int count) {
  IN_TURN(file, line, unstructured(exit_pieces, file, line, items, count));
}

void nomp_data_update(const char *file, int line, const struct nomp_item *items, int count) {
  IN_TURN(file, line, unstructured(update_pieces, file, line, items, count));
}

static int begin_region(struct nomp_region *region, const struct nomp_item *items, int count) {
  TRY(cut(region, items, count));
  return enter_pieces(region, true);
}

struct nomp_region *nomp_data_begin(const char *file, int line, const struct nomp_item *items, int count) {
  struct nomp_region *region = allocate(1, sizeof *region);
  region->file = file;
  region->line = line;
  IN_TURN(file, line, begin_region(region, items, count));
  return region;
}

bool region_piece(const struct nomp_region *region, size_t k, struct range *range) {
  if (!region || k >= region->count)
    return false;
  *range = region->pieces[k].action & nomp_is_pointer ? (struct range){0, 0} : region->pieces[k].range;
  return true;
}

static int end_region(struct nomp_region *region) {
  for (struct private_copy *copy; (copy = region->copies); free(copy)) {
    struct mapping *mapping = mapping_holding(copy->range);
    if (mapping)
      mapping_drop(mapping);
    region->copies = copy->next;
  }
  return exit_pieces(region, true);
}

void nomp_data_end(struct nomp_region **region) {
  if (!*region)
    return;
  IN_TURN((*region)->file, (*region)->line, end_region(*region));
  free((*region)->pieces);
  free(*region);
}

/* The copy's host bytes are never touched: they only give it addresses of its own. */
static int make_private(struct nomp_region *region, const struct nomp_item *item, uintptr_t *base) {
  struct range source = range_from(*base, 0, (int64_t)item->size);
  if (item->rank)
    TRY(extent_range(item->label, *base, item->extents, &source));
  size_t size = source.end - source.start;
  if (!size)
    return 0;
  struct private_copy *copy = aligned_alloc(64, round_up(sizeof *copy + size, 64));
  if (!copy)
    return fail(NOMP_CPU_FAILURE, "there is no memory for a private copy of `%s`", item->label);
  copy->next = region->copies;
  copy->range = range_from((uintptr_t)copy->bytes, 0, (int64_t)size);
  region->copies = copy;
  *base += copy->range.start - source.start;
  struct mapping *mapping;
  TRY(mapping_create(item->label, copy->range, !(item->action & nomp_to), &mapping));
  mapping_link(mapping, *base);
  mapping->exposed = true; /* it has no history for NOMP_CHECK to follow */
  return item->action & nomp_to ? device_write(mapping->first, (const void *)source.start, size, true) : 0;
}

void *nomp_data_private(struct nomp_region *region, const struct nomp_item *item) {
  uintptr_t base = (uintptr_t)item->base;
  IN_SESSION(region->file, region->line, make_private(region, item, &base));
  return (void *)base;
}
