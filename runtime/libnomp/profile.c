#include "profile.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>

#include "backend.h"
#include "report.h"
#include "settings.h"

/* A pragma that moves data this often, with launches in between, is in a loop.
   A fix must be for this share of the time. */
enum { LEAST_REPEATS = 4 };
static const double LEAST_SHARE = 0.2;
/* Reading alone, or a wider unit than the copy's, can be this much faster than a copy. */
static const double MOST_OF_COPY = 1.25;

bool profiling;

static struct {
  char *json_path;
  bool table;
  struct record *first, *last;
  void *by_kernel;
  uint64_t compiled;
  struct transfers {
    uint64_t count, bytes;
    double seconds;
  } to, from;
  double bandwidth, unplaced_seconds, total_seconds;
  /* The pragmas that have moved data. */
  struct mover {
    const char *file;
    int line;
    uint64_t times, launches_before;
    double seconds;
    struct mover *next;
  } *movers;
} profile;

void profile_disown(void) {
  free(profile.json_path);
  profile.json_path = NULL;
  profile.table = profiling = false;
}

int profile_begin_session(void) {
  profile_disown();
  profile.json_path = settings.profile_json ? formatted("%s", settings.profile_json) : NULL;
  profile.table = settings.profile;
  profile.bandwidth = profile.table && !profile.bandwidth ? measure_bandwidth() : profile.bandwidth;
  TRY(trace_begin(settings.trace));
  profiling = profile.table || profile.json_path || tracing;
  return 0;
}

static int compare_records(const void *left, const void *right) {
  const struct record *a = left, *b = right;
  return a->line != b->line ? a->line - b->line : strcmp(a->kernel.hex, b->kernel.hex);
}

struct record *profile_record(struct hash kernel, const char *name, const char *file, int line) {
  struct record wanted = {.kernel = kernel, .line = line, .groups = {1, 1, 1}, .local = {1, 1, 1}};
  struct record **found = tfind(&wanted, &profile.by_kernel, compare_records);
  if (found)
    return *found;
  struct record *record = allocate(1, sizeof *record);
  *record = wanted;
  record->name = formatted("%s", name);
  record->file = formatted("%s", file);
  tsearch(record, &profile.by_kernel, compare_records);
  *(profile.last ? &profile.last->next : &profile.first) = record;
  return profile.last = record;
}

struct share {
  struct record *member;
  double bytes;
  struct share *next;
};

void profile_share(struct record *fused, struct record *member, uint64_t launches, size_t bytes) {
  struct share **share = &fused->shares;
  while (*share && (*share)->member != member)
    share = &(*share)->next;
  if (!*share)
    (*share = allocate(1, sizeof **share))->member = member;
  (*share)->bytes += (double)launches * (double)MAX(bytes, 1);
  member->fused_launches += launches;
}

/* Its members get its time by their bytes, and the first of them its launches on the device. */
static void divide_among_members(const struct record *fused) {
  double bytes = 0;
  for (const struct share *share = fused->shares; share; share = share->next)
    bytes += share->bytes;
  for (const struct share *share = fused->shares; share; share = share->next)
    share->member->seconds += fused->seconds * share->bytes / bytes;
  if (fused->shares)
    fused->shares->member->device_launches += fused->device_launches;
}

static void remove_hidden_records(void) {
  for (struct record **place = &profile.first, *record; (record = *place);)
    if (record->is_fused || (record->is_optional && !record->launches)) {
      divide_among_members(record);
      *place = record->next;
    } else {
      place = &record->next;
    }
}

void profile_transfer(bool to_device, size_t bytes, double start) {
  struct transfers *total = to_device ? &profile.to : &profile.from;
  double seconds = now() - start;
  total->count++;
  total->bytes += bytes;
  total->seconds += seconds;
  profile.unplaced_seconds += seconds;
  trace_span(TRANSFERS, to_device ? "to the device" : "from the device", start, NULL, 0, bytes);
}

void profile_end_pragma(const char *file, int line) {
  if (!profile.table || !profile.unplaced_seconds)
    return;
  struct mover *mover = profile.movers;
  while (mover && (mover->line != line || strcmp(mover->file, file)))
    mover = mover->next;
  if (!mover) {
    mover = allocate(1, sizeof *mover);
    *mover = (struct mover){.file = formatted("%s", file), .line = line, .next = profile.movers};
    profile.movers = mover;
  }
  /* A pragma with several arrays comes here for each. */
  uint64_t launches = 0;
  for (const struct record *record = profile.first; record; record = record->next)
    launches += record->launches;
  mover->times += !mover->times || launches != mover->launches_before;
  mover->launches_before = launches;
  mover->seconds += profile.unplaced_seconds;
  profile.unplaced_seconds = 0;
}

void profile_compiled(void) { profile.compiled++; }

static bool is_parallel(const struct record *record) { return record->launches && !record->ran_in_order; }

static void describe_record(struct text *json, const struct record *record) {
  text_printf(json, "{\"name\": ");
  text_json(json, record->name);
  /* Whole nanoseconds, since %g would follow the program's locale. */
  text_printf(json, ", \"line\": %d, \"launches\": %" PRIu64 ", \"seconds\": %.0fe-9, \"parallel\": %s, ",
              record->line, record->launches, 1e9 * record->seconds,
              is_parallel(record) ? "true" : "false");
  text_printf(json, "\"device_launches\": %" PRIu64 ", ", record->device_launches);
  text_printf(json, "\"fused_launches\": %" PRIu64 ", ", record->fused_launches);
  text_printf(json, "\"groups\": [%ld, %ld, %ld], \"local\": [%ld, %ld, %ld]}", record->groups[0],
              record->groups[1], record->groups[2], record->local[0], record->local[1], record->local[2]);
}

static void write_json(void) {
  struct text json = {0};
  text_printf(&json, "{\"backend\": \"%s\", \"device\": ", device.backend);
  text_json(&json, device.name);
  text_printf(&json, ", \"threads\": %d, \"compiled\": %" PRIu64, settings.threads, profile.compiled);
  text_printf(&json, ", \"bytes_to\": %" PRIu64 ", \"bytes_from\": %" PRIu64 ",\n \"kernels\": [",
              profile.to.bytes, profile.from.bytes);
  for (const struct record *record = profile.first; record; record = record->next) {
    text_printf(&json, "\n  ");
    describe_record(&json, record);
    text_printf(&json, record->next ? "," : "");
  }
  text_printf(&json, "]}\n");
  struct report file;
  if (report_open(&file, "profile", profile.json_path)) {
    say(ERRORS, "nomp: error: %s", failure.message.data);
  } else {
    report_write(&file, &json);
    report_close(&file);
  }
  text_free(&json);
}

static double percent(double seconds) { return seconds > 0 ? 100 * seconds / profile.total_seconds : 0; }

static char *source_of(const char *file, int line) {
  return line ? formatted("%s:%d", basename(file), line) : formatted("-");
}

/* Bytes that the memory could not have delivered came from a cache, or were never touched. */
static void add_kernel_row(struct text *table, const struct record *record) {
  double rate = record->seconds > 0 ? record->bytes / record->seconds : 0;
  bool is_known = rate > 0 && rate <= MOST_OF_COPY * profile.bandwidth;
  char *source = source_of(record->file, record->line);
  char *speed = is_known ? formatted("%.1f", 1e-9 * rate) : formatted("-");
  char *share = is_known ? formatted("%.1f%%", 100 * MIN(rate / profile.bandwidth, 1)) : formatted("-");
  text_printf(table, "%-24s %-24s %10" PRIu64 " %12.3f %10s %16" PRIu64 " %9s %6.1f%% %10s\n", record->name, source,
              record->launches, 1e3 * record->seconds, speed, record->device_launches,
              is_parallel(record) ? "yes" : "no", percent(record->seconds), share);
  free(source), free(speed), free(share);
}

static void add_transfer_row(struct text *table, const char *what, const struct transfers *total) {
  text_printf(table, "%-24s %-24" PRIu64 " %10" PRIu64 " %12.3f %10.1f %33.1f%%\n", what, total->bytes, total->count,
              1e3 * total->seconds, total->seconds > 0 ? 1e-9 * (double)total->bytes / total->seconds : 0,
              percent(total->seconds));
}

static void add_transfer_fix(struct text *table, const struct mover *mover, double seconds) {
  text_printf(table, "transfers inside a loop take %.0f%% of the time, ", percent(seconds));
  if (mover->line)
    text_printf(table, "most at %s:%d, which moved data %" PRIu64 " times\n", basename(mover->file), mover->line,
                mover->times);
  else if (strcmp(mover->file, "nomp"))
    text_printf(table, "most in `%s`\n", mover->file);
  else
    text_printf(table, "most for host code between the kernels\n");
  text_printf(table, "help: keep the data on the device: move it before and after the loop, and run what uses it "
                     "in between as kernels\n");
}

static void add_likeliest_fix(struct text *table) {
  const struct record *held_back = NULL, *longest = profile.first;
  for (const struct record *each = profile.first; each; each = each->next) {
    longest = each->seconds > longest->seconds ? each : longest;
    if ((each->advice || each->ran_in_order) && (!held_back || each->seconds > held_back->seconds))
      held_back = each;
  }
  const struct mover *worst = NULL;
  double repeated = 0, least = LEAST_SHARE * profile.total_seconds;
  for (const struct mover *each = profile.movers; each; each = each->next)
    if (each->times >= LEAST_REPEATS) {
      repeated += each->seconds;
      worst = !worst || each->seconds > worst->seconds ? each : worst;
    }
  if (!longest)
    return;
  text_printf(table, "likeliest fix: ");
  if (worst && repeated > MAX(least, held_back ? held_back->seconds : 0))
    add_transfer_fix(table, worst, repeated);
  else if (held_back && held_back->seconds > least)
    text_printf(table, "kernel `%s` takes %.0f%% of the time, and %s%s%s\n", held_back->name,
                percent(held_back->seconds), held_back->ran_in_order ? "is sequential" : "waits for a sum",
                held_back->advice ? ": " : "", held_back->advice ? held_back->advice : "");
  else
    text_printf(table, "nothing plain. `nomp explain` shows the schedule of `%s`, the longest kernel\n", longest->name);
}

static void print_table(void) {
  profile.total_seconds = profile.to.seconds + profile.from.seconds;
  for (const struct record *record = profile.first; record; record = record->next)
    profile.total_seconds += record->seconds;
  struct text table = {0};
  text_printf(&table, "nomp profile: %s (%s), %" PRIu64 " compiled\n", device.name, device.backend,
              profile.compiled);
  text_printf(&table, "%-24s %-24s %10s %12s %10s %16s %9s %7s %10s\n", "kernel", "source", "launches", "ms", "GB/s",
              "device_launches", "parallel", "time", "bandwidth");
  for (const struct record *record = profile.first; record; record = record->next)
    add_kernel_row(&table, record);
  text_printf(&table, "%-24s %-24s %10s %12s %10s\n", "transfer", "bytes", "copies", "ms", "GB/s");
  add_transfer_row(&table, "to the device", &profile.to);
  add_transfer_row(&table, "from the device", &profile.from);
  add_likeliest_fix(&table);
  fputs(table.data, stderr);
  text_free(&table);
}

void profile_report(void) {
  trace_end();
  remove_hidden_records();
  if (profile.json_path)
    write_json();
  if (profile.table)
    print_table();
}
