/* Bind a kernel's rows. A survey takes time for each row, so a kernel keeps its latest, and uses one again
   if the arguments, the mappings and the pointers are all the same.

   The pack's pieces are mappings only during a launch. A survey whose rows all lie there outlives them: it
   holds for as long as the pack's layout and the pointers do, so a time loop does nothing for each row. */
#include "rows.h"

#include "allocations.h"
#include "directives.h"
#include "kept.h"
#include "pack.h"

/* A multigrid solver passes each of its levels in turn. */
enum { MOST_KEPT = 48, POOL_ALIGNMENT = 256, LARGEST_VALUE = 256 };

struct kept_survey {
  struct survey survey;
  struct directory directory;
  uint64_t digest, mappings_epoch, heap_epoch;
  uint64_t pack_layout; /* 0 unless it is packed, and then its rows name no mapping */
  uint64_t pack_fetches; /* when its writes were last noted */
  void *pack_buffer;
  struct kept_survey *next;
};

static void drop(struct kept_survey **place) {
  struct kept_survey *kept = *place;
  *place = kept->next;
  if (kept->directory.buffer)
    device_release(kept->directory.buffer);
  survey_free(&kept->survey);
  free(kept);
}

void rows_forget(struct kernel *kernel) {
  while (kernel->surveys)
    drop(&kernel->surveys);
}

/* Stands for the arguments' addresses and ranges. */
static uint64_t digest_of(const struct kernel *kernel) {
  const int64_t *registers = kernel->signature.ranges.registers;
  uint64_t digest = kernel->has_rows_in_place;
  for (size_t k = 0; k < kernel->signature.count; k++) {
    const struct parameter *parameter = &kernel->signature.parameters[k];
    const struct use *use = &parameter->touched;
    int64_t words[] = {(int64_t)(uintptr_t)kernel->bindings[k].pointer, registers[use->derived],
                       registers[use->possible[0]], registers[use->possible[1]]};
    for (size_t j = 0; j < COUNT(words) && parameter->residence >= MAPPED; j++)
      digest = mixed(digest, (uint64_t)words[j]);
  }
  return digest;
}

static bool has_lasting_mappings(void) {
  struct range rest = ALL_MEMORY;
  for (const struct mapping *each; (each = mapping_lowest(rest)); rest.start = each->host.end)
    if (!each->is_temporary || !backend->on_host)
      return true;
  return false;
}

static bool is_outdated(const struct kept_survey *kept, bool has_mappings) {
  if (kept->heap_epoch != heap_epoch())
    return true;
  if (kept->pack_layout)
    return kept->pack_layout != pack_layout();
  return kept->mappings_epoch != mappings_epoch && (kept->survey.has_mappings || has_mappings);
}

/* Move the survey for these arguments, if one holds, to the front. */
static int recall(struct kernel *kernel, uint64_t digest, bool may_be_packed, bool *holds) {
  bool has_mappings = has_lasting_mappings();
  size_t count = 0;
  *holds = false;
  for (struct kept_survey **place = &kernel->surveys, *kept; (kept = *place);) {
    bool is_useless = is_outdated(kept, has_mappings) || ++count > MOST_KEPT ||
                      (kept->pack_layout && kept->digest == digest && !may_be_packed);
    if (!is_useless && kept->digest == digest) {
      TRY(survey_confirm(&kept->survey, holds));
      is_useless = !*holds;
    }
    if (*holds) {
      *place = kept->next;
      kept->next = kernel->surveys;
      kernel->surveys = kept;
      return 0;
    }
    if (is_useless)
      drop(place);
    else
      place = &kept->next;
  }
  return 0;
}

int rows_recall_packed(struct kernel *kernel, bool *holds) {
  TRY(recall(kernel, digest_of(kernel), !has_mappings(), holds));
  if (!(*holds = *holds && kernel->surveys->pack_layout))
    return 0;
  TRY(pack_refresh());
  for (size_t k = 0; k < kernel->signature.count; k++) { /* an array may also be a row */
    const struct parameter *parameter = &kernel->signature.parameters[k];
    const struct rows *rows = &kernel->surveys->survey.rows[k];
    if (parameter->residence == MAPPED && !is_made_of_rows(parameter) && rows->count)
      TRY(pack_lend_array(rows->items->span));
  }
  return 0;
}

#define FOR_EACH_ROW(row, kernel, survey, k)                                                                 \
  for (size_t k = 0; k < (survey)->count; k++)                                                               \
    for (const struct row *row = (survey)->rows[k].items;                                                    \
         is_made_of_rows(&(kernel)->signature.parameters[k]) &&                                              \
         row < (survey)->rows[k].items + (survey)->rows[k].count;                                            \
         row++)

static size_t slot_in_pool(const struct mapping *mapping) {
  size_t skew = (size_t)mapping->first.offset % POOL_ALIGNMENT;
  return round_up(skew + MAX(mapping->capacity, mapping->host.end - mapping->host.start), POOL_ALIGNMENT);
}

static int move_to_pool(struct mapping *mapping, struct place *next) {
  struct place place = {next->buffer, next->offset + mapping->first.offset % POOL_ALIGNMENT};
  next->offset += (int64_t)slot_in_pool(mapping);
  TRY(device_copy(place, mapping->first, mapping->host.end - mapping->host.start));
  if (!mapping->adopted)
    device_release(mapping->first.buffer);
  backend->retain(place.buffer);
  mapping->first = place;
  mapping->adopted = false;
  return 0;
}

/* Where buffers have no addresses, a kernel reaches only those that it is passed. So the mappings of its rows
   move into one buffer, and stay there. */
static int pool_mappings(const struct kernel *kernel, const struct survey *survey) {
  bool is_split = false;
  FOR_EACH_ROW(row, kernel, survey, k) {
    is_split |= row->mapping->first.buffer != survey->rows[k].items->mapping->first.buffer;
  }
  if (!is_split)
    return 0;
  size_t size = 0;
  FOR_EACH_ROW(row, kernel, survey, k) {
    const struct mapping *mapping = row->mapping;
    if (!is_packed(mapping) && (mapping->adopted || mapping->window || (mapping->exposed && !settings.check)))
      return fail(NOMP_USER_MAP_PTR_IS_INVALID,
                  "the rows of `%s` lie in separate OpenCL buffers, and nomp cannot join them, since the "
                  "program holds a device pointer to one\nhelp: put the rows in one block, or use another back end",
                  kernel->signature.parameters[k].label);
    if (row == survey->rows[k].items || mapping != row[-1].mapping)
      size += slot_in_pool(mapping);
  }
  struct place next = {0};
  TRY(backend->allocate(size, true, &next.buffer));
  int status = 0;
  FOR_EACH_ROW(row, kernel, survey, k) {
    if (!status && row->mapping->first.buffer != next.buffer)
      status = move_to_pool(row->mapping, &next);
  }
  device_release(next.buffer);
  mappings_epoch++;
  return status;
}

/* Whether some result lies in the pack, and so needs a piece to be lent. */
static bool has_packed_result(const struct kernel *kernel, const struct survey *survey) {
  for (size_t k = 0; k < survey->count; k++) {
    const struct mapping *mapping = survey->rows[k].count ? survey->rows[k].items->mapping : NULL;
    if (kernel->signature.parameters[k].residence > MAPPED && mapping && is_packed(mapping))
      return true;
  }
  return false;
}

static void outlive_mappings(const struct kernel *kernel, struct kept_survey *kept) {
  struct survey *survey = &kept->survey;
  if (!rows_are_kept || survey->has_dangling_pointers || has_packed_result(kernel, survey))
    return;
  FOR_EACH_ROW(row, kernel, survey, k) {
    if (!row->mapping || !is_packed(row->mapping))
      return;
    kept->pack_buffer = row->mapping->first.buffer;
  }
  if (!kept->pack_buffer)
    return;
  kept->pack_layout = pack_layout();
  kept->pack_fetches = pack_fetches() - 1;
  for (size_t k = 0; k < survey->count; k++)
    for (size_t j = 0; j < survey->rows[k].count; j++)
      survey->rows[k].items[j].mapping = NULL;
  for (size_t k = 0; k < survey->table_count; k++)
    survey->tables[k].row.mapping = NULL;
}

static int take_survey(struct kernel *kernel, struct kept_survey *kept) {
  struct survey *survey = &kept->survey;
  kept->heap_epoch = heap_epoch();
  enum scope scope = !kernel->has_rows_in_place ? ONLY_MAPPED : has_lasting_mappings() ? ALSO_HOST : HOST_IN_HASTE;
  TRY(survey_take(kernel, scope, survey));
  survey_compare(kernel, survey);
  if (scope == HOST_IN_HASTE && survey->has_partial_overlap) {
    survey_free(survey);
    TRY(survey_take(kernel, ALSO_HOST, survey));
    survey_compare(kernel, survey);
  }
  for (size_t k = 0; k < survey->count && kernel->has_rows_in_place; k++)
    survey->rows[k].findings |= IN_PLACE;
  FOR_EACH_ROW(row, kernel, survey, k) {
    if (!row->mapping)
      continue;
    if (row->mapping->first.buffer == LOST_BUFFER)
      return fail(NOMP_CUDA_FAILURE, "`%s` was lost when the program reset the CUDA device",
                  kernel->signature.parameters[k].label);
    survey->rows[k].findings &= ~IN_PLACE;
  }
  if (backend->retain)
    TRY(pool_mappings(kernel, survey));
  kept->mappings_epoch = mappings_epoch;
  TRY(directory_make(kernel, survey, &kept->directory));
  outlive_mappings(kernel, kept);
  return 0;
}

/* The last row that starts before `end`, or the first. */
static const struct row *row_before(const struct rows *rows, uintptr_t end) {
  size_t low = 0, high = rows->count;
  while (high - low > 1)
    if (rows->items[(low + high) / 2].span.start < end)
      low = (low + high) / 2;
    else
      high = (low + high) / 2;
  return &rows->items[low];
}

static bool points_at(const struct rows *rows, struct range bytes) {
  for (const struct row *row = row_before(rows, bytes.end); overlap(row->span, bytes); row--) {
    if (overlap(range_from(row->pointer, 0, 1), bytes))
      return true;
    if (row == rows->items)
      break;
  }
  return false;
}

/* The compiler takes a scalar to have one name. */
static int check_scalars(const struct kernel *kernel, size_t k, const struct rows *rows) {
  const struct parameter *parameters = kernel->signature.parameters;
  for (size_t m = 0; m < kernel->signature.count && rows->count; m++) {
    bool is_written = parameters[m].residence == RESULT && parameters[m].written;
    if (!parameters[m].is_array && (is_written || parameters[k].written) &&
        (parameters[k].size == parameters[m].size || parameters[k].size == 1) &&
        points_at(rows, range_from((uintptr_t)kernel->bindings[m].pointer, 0, (int64_t)parameters[m].size)))
      return fail(NOMP_USER_MAP_PTR_IS_INVALID,
                  "kernel `%s` uses `%s` by name, and may also reach it through `%s`\nhelp: use one name for it",
                  kernel->signature.name, parameters[m].label, parameters[k].label);
  }
  return 0;
}

int rows_bind(struct kernel *kernel) {
  uint64_t digest = digest_of(kernel);
  const struct kept_survey *latest = kernel->surveys;
  /* `rows_recall_packed` has just confirmed it. */
  bool holds = rows_are_kept && latest && latest->pack_layout && latest->digest == digest && !is_outdated(latest, true);
  if (!holds)
    TRY(recall(kernel, digest, false, &holds));
  if (!holds) {
    struct kept_survey *fresh = allocate(1, sizeof *fresh);
    *fresh = (struct kept_survey){.digest = digest, .next = kernel->surveys};
    kernel->surveys = fresh;
    int status = take_survey(kernel, fresh);
    if (status)
      drop(&kernel->surveys);
    TRY(status);
  }
  const struct directory *directory = &kernel->surveys->directory;
  for (size_t k = 0; k < kernel->signature.count; k++) {
    const struct parameter *parameter = &kernel->signature.parameters[k];
    const struct rows *rows = &kernel->surveys->survey.rows[k];
    struct place *place = &kernel->bindings[k].place;
    int64_t *inputs = inputs_of(kernel, k);
    if (parameter->is_directory) {
      *place = (struct place){directory->buffer, 0};
      inputs[VALUE] = (int64_t)directory->seed;
      inputs[ROWS] = (int64_t)directory->count;
    } else if (is_made_of_rows(parameter)) {
      bool has_own_buffer = backend->retain && rows->count;
      *place = (struct place){backend->retain ? directory->buffer : NULL, 0};
      if (has_own_buffer)
        place->buffer = rows->items->mapping ? rows->items->mapping->first.buffer : kernel->surveys->pack_buffer;
      inputs[VALUE] = has_own_buffer ? 0 : directory->spare;
      inputs[ROWS] = rows->findings;
      TRY(check_scalars(kernel, k, rows));
    }
  }
  return 0;
}

static void note_packed_writes(const struct kernel *kernel, struct kept_survey *kept) {
  if (kept->pack_fetches == pack_fetches())
    return;
  kept->pack_fetches = pack_fetches();
  FOR_EACH_ROW(row, kernel, &kept->survey, k) {
    if (kernel->signature.parameters[k].written)
      pack_note_write(row->span);
  }
}

void rows_note_writes(const struct kernel *kernel) {
  const struct survey *survey = &kernel->surveys->survey;
  if (kernel->surveys->pack_layout) {
    note_packed_writes(kernel, kernel->surveys);
    return;
  }
  for (size_t k = 0; k < survey->count && survey->has_mappings; k++) {
    const struct parameter *parameter = &kernel->signature.parameters[k];
    bool writes = parameter->written && is_made_of_rows(parameter);
    for (size_t j = 0; j < survey->rows[k].count && (writes || settings.check); j++) {
      const struct row *row = &survey->rows[k].items[j];
      if (row->mapping)
        forgo_checks(row->mapping);
      if (!row->mapping || !writes)
        continue;
      row->mapping->version++;
      row->mapping->row_writes = hull(row->mapping->row_writes, row->span);
      row->mapping->plain_writes += !parameter->stores_pointers;
      /* A later kernel may read a small one by name. */
      for (size_t m = 0; m < parameter->store_count && row->whole.end - row->whole.start <= LARGEST_VALUE; m++)
        writes_record(row->mapping, &(struct reach){row->span, {0, 0}, row->pointer, parameter->size,
                                                    parameter->stores[m].part_count, parameter->stores[m].parts});
    }
  }
}
