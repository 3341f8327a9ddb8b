/* Move the rows that no clause has mapped. The CPU uses them where they are, and other devices in a pack. */
#include "allocations.h"
#include "economy.h"
#include "kept.h"
#include "pack.h"
#include "rows.h"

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

/* Sorted, and joined where they overlap. */
static struct range *list_unmapped(const struct kernel *kernel, const struct survey *survey, size_t *count) {
  size_t total = 0, listed = 0;
  for (size_t k = 0; k < survey->count; k++)
    total += survey->rows[k].count;
  struct range *ranges = allocate(total, sizeof *ranges);
  for (size_t k = 0; k < survey->count; k++)
    for (size_t j = 0; is_made_of_rows(&kernel->signature.parameters[k]) && j < survey->rows[k].count; j++) {
      const struct row *row = &survey->rows[k].items[j];
      struct range range = row->mapping ? (struct range){0, 0} : unmapped_part(row);
      if (!is_empty(range) && !(listed && !memcmp(&range, &ranges[listed - 1], sizeof range)))
        ranges[listed++] = range;
    }
  qsort(ranges, listed, sizeof *ranges, by_start);
  *count = 0;
  for (const struct range *range = ranges; range < ranges + listed; range++)
    if (*count && overlap(ranges[*count - 1], *range))
      ranges[*count - 1] = hull(ranges[*count - 1], *range);
    else
      ranges[(*count)++] = *range;
  return ranges;
}

int lend_unmapped_rows(const struct directive_launch *launch, bool *may_keep) {
  struct survey survey;
  size_t count;
  TRY(kernel_derive_ranges(launch->kernel, launch->arguments));
  TRY(rows_recall_packed(launch->kernel, may_keep));
  if (*may_keep)
    return 0;
  int status = survey_take(launch->kernel, ALSO_HOST, &survey);
  struct range *ranges = list_unmapped(launch->kernel, &survey, &count);
  *may_keep = !survey.is_fleeting;
  survey_free(&survey);
  for (size_t k = 0; k < count && !status; k++) {
    *may_keep &= !is_on_stack(ranges[k].end - 1);
    status = kept_give_up(ranges[k]);
  }
  count_survey(launch->kernel->site, count);
  size_t packed = pack_size();
  status = status ? status : pack_lend(ranges, count);
  count_packing(pack_size() - MIN(packed, pack_size()));
  free(ranges);
  return status;
}

static int run_on_copies(const struct directive_launch *launch, int (*run)(const struct directive_launch *)) {
  bool may_keep;
  int status = lend_unmapped_rows(launch, &may_keep);
  status = status ? status : run(launch);
  int returned = pack_return(), flushed = pack_flush();
  return status ? status : returned ? returned : flushed;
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
  int status = moves && !backend->on_host && !rows_are_kept ? run_on_copies(launch, run) : run(launch);
  mappings_reveal(hidden);
  return status;
}
