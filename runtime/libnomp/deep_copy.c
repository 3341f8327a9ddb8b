/* Move the rows that no clause has mapped, for one launch of a directive.

   The CPU uses them where they are. Elsewhere the allocations that hold them are packed into one buffer, so
   that any number cross in one transfer. Only the bytes that the kernel changed come back. */
#include "kept.h"
#include "rows.h"

enum { PACKED_ALIGNMENT = 32 };

static struct {
  struct piece {
    struct range range;
    size_t offset;
    struct mapping *mapping;
  } *pieces;
  size_t count, capacity, size;
  char *before;
  void *buffer;
} copy;

bool is_deep_copy(const struct mapping *mapping) { return copy.buffer && mapping->first.buffer == copy.buffer; }

static size_t size_of(struct range range) { return range.end - range.start; }

static void add_piece(struct range range) {
  if (copy.count == copy.capacity)
    copy.pieces = reallocate(copy.pieces, copy.capacity = 2 * copy.count + 8, sizeof *copy.pieces);
  copy.pieces[copy.count++] = (struct piece){.range = range};
}

/* What of its allocation lies between the mappings on either side. */
static struct range unmapped_part(const struct row *row) {
  struct range range = row->whole;
  uintptr_t inside = MAX(row->pointer, row->span.start);
  mappings_drop_expired(range);
  for (const struct mapping *other; (other = mapping_overlapping(range));)
    range = other->host.start <= inside ? (struct range){other->host.end, range.end}
                                        : (struct range){range.start, other->host.start};
  return range;
}

static int by_start(const void *left, const void *right) {
  const struct range *a = left, *b = right;
  return (a->start > b->start) - (a->start < b->start);
}

static void list_pieces(const struct kernel *kernel, const struct survey *survey) {
  for (size_t k = 0; k < survey->count; k++)
    for (size_t j = 0; is_made_of_rows(&kernel->signature.parameters[k]) && j < survey->rows[k].count; j++) {
      const struct row *row = &survey->rows[k].items[j];
      struct range range = row->mapping ? (struct range){0, 0} : unmapped_part(row);
      if (!is_empty(range) && !(copy.count && !memcmp(&range, &copy.pieces[copy.count - 1].range, sizeof range)))
        add_piece(range);
    }
  if (copy.count)
    qsort(copy.pieces, copy.count, sizeof *copy.pieces, by_start);
  size_t kept = 0;
  for (const struct piece *piece = copy.pieces; piece < copy.pieces + copy.count; piece++)
    if (kept && overlap(copy.pieces[kept - 1].range, piece->range))
      copy.pieces[kept - 1].range.end = MAX(copy.pieces[kept - 1].range.end, piece->range.end);
    else
      copy.pieces[kept++] = *piece;
  copy.count = kept;
}

static int move_in(const struct kernel *kernel) {
  struct piece *end = copy.pieces + copy.count;
  for (struct piece *piece = copy.pieces; piece < end; piece++) {
    piece->offset = copy.size + piece->range.start % 8;
    copy.size = round_up(piece->offset + size_of(piece->range), PACKED_ALIGNMENT);
  }
  void *buffer;
  int status = backend->allocate(copy.size, false, &buffer);
  if (status)
    return fail(status, "cannot allocate %zu bytes of device memory for the rows of kernel `%s`: %s", copy.size,
                kernel->signature.name, failure.message.data);
  copy.buffer = buffer;
  copy.before = allocate(copy.size, 1);
  for (struct piece *piece = copy.pieces; piece < end; piece++) {
    memmove(copy.before + piece->offset, (const void *)piece->range.start, size_of(piece->range));
    piece->mapping = mapping_adopt(piece->range, (struct place){buffer, (int64_t)piece->offset});
    piece->mapping->is_temporary = true;
  }
  double start = now();
  TRY(backend->write((struct place){buffer, 0}, copy.before, copy.size, true));
  if (profiling)
    profile_transfer(true, copy.size, now() - start);
  return 0;
}

static int move_out(void) {
  size_t first = copy.size, end = 0;
  for (const struct piece *piece = copy.pieces; piece < copy.pieces + copy.count; piece++)
    if (piece->mapping->version) {
      first = MIN(first, piece->offset);
      end = piece->offset + size_of(piece->range);
    }
  TRY(device_sync());
  if (!end)
    return 0;
  char *after = allocate(copy.size, 1);
  double start = now();
  int status = device_read(after + first, (struct place){copy.buffer, (int64_t)first}, end - first);
  if (profiling)
    profile_transfer(false, end - first, now() - start);
  for (const struct piece *piece = copy.pieces; !status && piece < copy.pieces + copy.count; piece++) {
    if (!piece->mapping->version)
      continue;
    if (!is_deep_copy(piece->mapping)) /* it has moved, to join mapped rows */
      status = device_read(after + piece->offset, piece->mapping->first, size_of(piece->range));
    if (!status)
      merge_changes((char *)piece->range.start, copy.before + piece->offset, after + piece->offset,
                    size_of(piece->range));
  }
  free(after);
  return status;
}

static int run_on_copies(const struct directive_launch *launch, int (*run)(const struct directive_launch *)) {
  struct survey survey;
  TRY(kernel_derive_ranges(launch->kernel, launch->arguments));
  int status = survey_take(launch->kernel, true, &survey);
  list_pieces(launch->kernel, &survey);
  survey_free(&survey);
  status = status || !copy.count ? status : move_in(launch->kernel);
  status = status ? status : run(launch);
  status = status || !copy.count || !*launch->ran ? status : move_out();
  for (size_t k = 0; k < copy.count; k++)
    if (copy.pieces[k].mapping)
      mapping_drop(copy.pieces[k].mapping);
  if (copy.buffer)
    backend->release(copy.buffer);
  free(copy.pieces);
  free(copy.before);
  memset(&copy, 0, sizeof copy);
  return status;
}

int with_unmapped_rows(const struct directive_launch *launch, int (*run)(const struct directive_launch *)) {
  struct kernel *kernel = launch->kernel;
  if (!kernel->has_rows)
    return run(launch);
  /* A plain `parallel for` uses the host's copy of what OpenMP mapped, wherever its pointers lead. */
  struct hidden *hidden = NULL;
  struct range rest = launch->launching & nomp_is_host_loop && openmp_has_mappings ? ALL_MEMORY : (struct range){0, 0};
  for (struct mapping *each; (each = mapping_lowest(rest)); rest.start = each->host.end)
    if (each->openmp.is_owner)
      mapping_hide(each, &hidden);
  bool moves = launch->launching & nomp_moves;
  kernel->has_rows_in_place = moves && backend->on_host;
  int status = moves && !backend->on_host ? run_on_copies(launch, run) : run(launch);
  mappings_reveal(hidden);
  return status;
}
