/* Hold the device's results against those of the loop run in order.

   Floating point may differ by fused multiply-add, the math library and the order of sums, and how much that
   matters depends on the loop. So before a difference is reported the loop runs twice more, rounding up and
   rounding down, and what that changes is allowed many times over. */
#include <inttypes.h>
#include <math.h>

#include "check.h"

enum { SPREAD_FACTOR = 64, ONE_BRANCH_IN = 20 };

/* `largest` and `spread` are for floats and for doubles. */
struct comparison {
  struct region *region;
  unsigned char *expected, *found, *blocks;
  double largest[2], spread[2];
  bool integers_vary;
  size_t written, wrong, first_wrong;
};

static bool is_real(unsigned char kind) { return kind == 'f' || kind == 'd'; }

/* A byte that the loop did not write has kind 0, and must be unchanged. */
static size_t bytes_in(unsigned char kind) {
  return kind == 'f' ? 4 : kind == 'd' ? 8 : kind == '.' || !kind ? 1 : (size_t)(kind - '0');
}

static double real_at(const unsigned char *bytes, unsigned char kind) {
  float narrow;
  double wide;
  if (kind == 'f')
    return *(float *)memcpy(&narrow, bytes, sizeof narrow);
  return *(double *)memcpy(&wide, bytes, sizeof wide);
}

static double distance(double a, double b) {
  if (a == b || (isnan(a) && isnan(b)))
    return 0;
  return isfinite(a) && isfinite(b) ? fabs(a - b) : INFINITY;
}

static void for_each_value(struct comparison *each,
                           void (*visit)(struct comparison *, size_t, unsigned char)) {
  size_t size = region_size(each->region);
  for (size_t at = 0; at < size;) {
    if (!each->blocks[at / BLOCK]) {
      at = (at / BLOCK + 1) * BLOCK;
      continue;
    }
    unsigned char kind = each->region->layout[at];
    if (kind != '.' && bytes_in(kind) <= size - at)
      visit(each, at, kind);
    at += bytes_in(kind);
  }
}

static void measure_size(struct comparison *each, size_t at, unsigned char kind) {
  double value = is_real(kind) ? fabs(real_at(each->expected + at, kind)) : 0;
  if (isfinite(value))
    each->largest[kind == 'd'] = MAX(each->largest[kind == 'd'], value);
  each->written += kind != 0;
}

static void measure_spread(struct comparison *each, size_t at, unsigned char kind) {
  const unsigned char *expected = each->expected + at, *probed = each->region->bytes + at;
  if (is_real(kind))
    each->spread[kind == 'd'] =
        MAX(each->spread[kind == 'd'], distance(real_at(expected, kind), real_at(probed, kind)));
  else
    each->integers_vary |= memcmp(expected, probed, bytes_in(kind)) != 0;
}

static void judge(struct comparison *each, size_t at, unsigned char kind) {
  static const double relative[] = {1e-4, 1e-9}, flushed[] = {1e-37, 1e-307};
  const unsigned char *expected = each->expected + at, *found = each->found + at;
  bool wide = kind == 'd';
  double allowed = relative[wide] * each->largest[wide] + SPREAD_FACTOR * each->spread[wide] + flushed[wide];
  bool differs = is_real(kind) ? distance(real_at(expected, kind), real_at(found, kind)) > allowed
                               : !each->integers_vary && memcmp(expected, found, bytes_in(kind));
  if (differs && !each->wrong++)
    each->first_wrong = at;
}

/* Where the loop branches on a computed real, a few elements may rightly fall on the other side. */
static bool is_wrong(struct comparison *each, const struct facts *facts) {
  each->wrong = 0;
  for_each_value(each, judge);
  return each->wrong > (facts->branches_on_rounding ? each->written / ONE_BRANCH_IN + 1 : 0);
}

static char *value_text(const unsigned char *bytes, unsigned char kind) {
  if (is_real(kind))
    return formatted(kind == 'f' ? "%.7g" : "%.15g", real_at(bytes, kind));
  union {
    int16_t two;
    int32_t four;
    int64_t eight;
  } value = {0};
  memcpy(&value, bytes, bytes_in(kind));
  return formatted("%" PRId64, kind == '8'   ? value.eight
                               : kind == '4' ? value.four
                               : kind == '2' ? value.two
                                             : *bytes);
}

static void report(const struct replay *replay, const struct comparison *each) {
  const struct region *region = each->region;
  size_t at = each->first_wrong;
  unsigned char kind = region->layout[at];
  char *element = element_name(region->writer, region->host.start + at);
  char *found = value_text(each->found + at, kind), *expected = value_text(each->expected + at, kind);
  char *what =
      kind ? formatted("gives %s for %s, where the loop run in order gives %s", found, element, expected)
           : formatted("changes %s, which the loop run in order leaves alone", element);
  finding("wrong-result", region->writer->file, region->writer->line,
          replay->kernel->signature.parameters[region->writer->parameter].label,
          "kernel `%s` %s\nhelp: check the script or the hand-written kernel behind the pragma at line %d",
          replay->kernel->signature.name, what, replay->facts->line);
  free(element);
  free(found);
  free(expected);
  free(what);
}

static int begin(struct comparison *each, struct region *region) {
  size_t size = region_size(region), blocks = size / BLOCK + 1;
  *each = (struct comparison){.region = region,
                              .expected = allocate(size, 1),
                              .found = allocate(size, 1),
                              .blocks = memcpy(allocate(blocks, 1), region->blocks, blocks)};
  for (size_t at = 0; at < size; at += BLOCK)
    if (each->blocks[at / BLOCK]) {
      memcpy(each->expected + at, region->bytes + at, MIN(size - at, BLOCK));
      TRY(region_read(region, each->found + at, at, MIN(size - at, BLOCK)));
    }
  for_each_value(each, measure_size);
  return 0;
}

static int compare(struct replay *replay, struct comparison *all) {
  struct comparison *end = all;
  bool suspect = false;
  for (size_t k = 0; k < replay->region_count; k++)
    if (replay->regions[k].writer) {
      TRY(begin(end, &replay->regions[k]));
      suspect |= is_wrong(end++, replay->facts);
    }
  for (int direction = -1; suspect && direction <= 1; direction += 2) {
    suspect = replay_rounded(direction);
    for (struct comparison *each = all; each < end; each++)
      for_each_value(each, measure_spread);
  }
  for (struct comparison *each = all; suspect && each < end; each++)
    if (is_wrong(each, replay->facts))
      report(replay, each);
  return 0;
}

int compare_results(struct replay *replay) {
  struct comparison *all = allocate(replay->region_count, sizeof *all);
  int status = compare(replay, all);
  for (size_t k = 0; k < replay->region_count; k++) {
    free(all[k].expected);
    free(all[k].found);
    free(all[k].blocks);
  }
  free(all);
  return status;
}
