/* Events go to the file as they come, so memory stays flat, and a program that crashes leaves them all. */
#include "trace.h"

#include <inttypes.h>
#include <unistd.h>

#include "report.h"

static const char ENDING[] = "]}\n";

bool tracing;

static struct {
  struct report file;
  struct text pending;
  double origin;
} trace;

static void flush(void) {
  report_extend(&trace.file, &trace.pending, ENDING);
  trace.pending.size = 0;
}

int trace_begin(const char *path) {
  static const char *const names[] = {[COMPILES] = "compiles", [TRANSFERS] = "transfers", [LAUNCHES] = "launches"};
  if (tracing || !path)
    return 0;
  TRY(report_open(&trace.file, "trace", path));
  tracing = true;
  trace.origin = now();
  text_printf(&trace.pending, "{\"traceEvents\": [\n{\"ph\": \"M\", \"name\": \"process_name\", \"pid\": %d, "
                              "\"args\": {\"name\": \"nomp\"}}", getpid());
  for (int track = COMPILES; track <= LAUNCHES; track++)
    text_printf(&trace.pending, ",\n{\"ph\": \"M\", \"name\": \"thread_name\", \"pid\": %d, \"tid\": %d, "
                                "\"args\": {\"name\": \"%s\"}}", getpid(), track, names[track]);
  flush();
  return 0;
}

void trace_span(enum track track, const char *name, double start, const char *file, int line, size_t bytes) {
  static const char *const kinds[] = {[COMPILES] = "compile", [TRANSFERS] = "transfer", [LAUNCHES] = "launch"};
  if (!tracing)
    return;
  struct text *json = &trace.pending;
  /* Microseconds, written as whole nanoseconds since %f would follow the program's locale. */
  int64_t first = (int64_t)(1e9 * (start - trace.origin)), last = (int64_t)(1e9 * (now() - trace.origin));
  text_printf(json, ",\n{\"ph\": \"X\", \"cat\": \"%s\", \"name\": ", kinds[track]);
  text_json(json, name);
  text_printf(json, ", \"pid\": %d, \"tid\": %d, \"ts\": %" PRId64 "e-3, \"dur\": %" PRId64 "e-3, \"args\": {",
              getpid(), track, first, last - first);
  if (line) {
    text_printf(json, "\"line\": %d, \"file\": ", line);
    text_json(json, file);
  }
  if (bytes)
    text_printf(json, "%s\"bytes\": %zu", line ? ", " : "", bytes);
  text_printf(json, "}}");
  flush();
}

void trace_end(void) {
  if (!tracing)
    return;
  text_printf(&trace.pending, "%s", ENDING);
  report_write(&trace.file, &trace.pending);
  text_free(&trace.pending);
  report_close(&trace.file);
  tracing = false;
}

void trace_disown(void) { tracing = false; }
