#include "profile.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backend.h"
#include "settings.h"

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
} profile;

void profile_disown(void) {
  free(profile.json_path);
  profile.json_path = NULL;
  profile.table = profiling = false;
}

void profile_begin_session(void) {
  profile_disown();
  profile.json_path = settings.profile_json ? formatted("%s", settings.profile_json) : NULL;
  profile.table = settings.profile;
  profiling = profile.table || profile.json_path;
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

void profile_transfer(bool to_device, size_t bytes, double seconds) {
  struct transfers *total = to_device ? &profile.to : &profile.from;
  total->count++;
  total->bytes += bytes;
  total->seconds += seconds;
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
  text_printf(json, "\"groups\": [%ld, %ld, %ld], \"local\": [%ld, %ld, %ld]}", record->groups[0],
              record->groups[1], record->groups[2], record->local[0], record->local[1], record->local[2]);
}

/* A file is replaced whole. Anything else, such as /dev/stderr or a link, is written through. */
static bool save(const char *path, const struct text *contents) {
  struct stat status;
  bool replaces = lstat(path, &status) || S_ISREG(status.st_mode);
  char *draft = replaces ? formatted("%s.%d.draft", path, getpid()) : formatted("%s", path);
  int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  bool saved = fd >= 0 && write_all(fd, contents->data, contents->size);
  saved = fd >= 0 && !close(fd) && saved && (!replaces || !rename(draft, path));
  if (!saved)
    say(ERRORS, "nomp: error: cannot write the profile %s: %s", path, strerror(errno));
  if (!saved && replaces)
    unlink(draft);
  free(draft);
  return saved;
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
  save(profile.json_path, &json);
  text_free(&json);
}

static void add_row(struct text *table, const char *what, const char *where, uint64_t count, double seconds,
                    double bytes) {
  text_printf(table, "%-24s %-24s %10" PRIu64 " %12.3f %10.1f", what, where, count, 1e3 * seconds,
              seconds > 0 ? 1e-9 * bytes / seconds : 0);
}

static void print_table(void) {
  struct text table = {0};
  text_printf(&table, "nomp profile: %s (%s), %" PRIu64 " compiled\n", device.name, device.backend,
              profile.compiled);
  text_printf(&table, "%-24s %-24s %10s %12s %10s %16s %9s\n", "kernel", "source", "launches", "ms", "GB/s",
              "device_launches", "parallel");
  for (const struct record *record = profile.first; record; record = record->next) {
    char *source = record->line ? formatted("%s:%d", basename(record->file), record->line) : formatted("-");
    add_row(&table, record->name, source, record->launches, record->seconds, record->bytes);
    text_printf(&table, " %16" PRIu64 " %9s\n", record->device_launches, is_parallel(record) ? "yes" : "no");
    free(source);
  }
  text_printf(&table, "%-24s %-24s %10s %12s %10s\n", "transfer", "bytes", "copies", "ms", "GB/s");
  for (int k = 0; k < 2; k++) {
    const struct transfers *total = k ? &profile.from : &profile.to;
    char *bytes = formatted("%" PRIu64, total->bytes);
    add_row(&table, k ? "from the device" : "to the device", bytes, total->count, total->seconds,
            (double)total->bytes);
    text_printf(&table, "\n");
    free(bytes);
  }
  fputs(table.data, stderr);
  text_free(&table);
}

void profile_report(void) {
  if (profile.json_path)
    write_json();
  if (profile.table)
    print_table();
}
