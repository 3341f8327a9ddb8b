/* Findings, and the history of mapped bytes: which have a value, and whether results ever reach the host.

   Nothing shows the host reading an array, so a result counts as lost only if no part of it ever got there:
   not by `update(from)`, not through an array that later kernels made of it, and not through a reduction. */
#include <inttypes.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "check.h"

struct running_update running_update;
static struct flow *flows;
static void *reported;
static size_t findings;
static pid_t owner;
static int exit_status;

static void note_exit_status(int status, void *unused) {
  (void)unused;
  exit_status = status;
}

static void watch_exit(void) {
  if (!owner) {
    owner = getpid();
    on_exit(note_exit_status, NULL);
  }
}

static int compare_keys(const void *a, const void *b) { return strcmp(a, b); }

void finding(const char *rule, const char *file, int line, const char *array, const char *format, ...) {
  watch_exit();
  char *key = formatted("%s %d %s %s", rule, line, array, file ? file : "");
  if (*(char **)tsearch(key, &reported, compare_keys) != key) {
    free(key);
    return;
  }
  findings++;
  if (file)
    fprintf(stderr, "%s:%d: error[%s]: ", file, line, rule);
  else
    fprintf(stderr, "nomp: error[%s]: ", rule);
  va_list list;
  va_start(list, format);
  vfprintf(stderr, format, list);
  va_end(list);
  fputc('\n', stderr);
}

struct shadow *shadow_of(struct mapping *mapping) {
  if (!mapping->shadow) {
    watch_exit();
    size_t size = MAX(mapping->capacity, mapping->host.end - mapping->host.start);
    struct flow *flow = allocate(1, sizeof *flow);
    flow->next = flows;
    flows = flow;
    mapping->shadow = allocate(1, sizeof *mapping->shadow);
    *mapping->shadow = (struct shadow){allocate(size, 1), allocate(size, 1), flow};
  }
  return mapping->shadow;
}

bool host_is_newer(const struct shadow *shadow, size_t at, const void *host, const void *on_device,
                   size_t size) {
  const unsigned char *now = host;
  for (size_t k = 0; k < size; k++)
    if (now[k] != shadow->seen[at + k] && shadow->state[at + k] & HOST_SEEN)
      return memcmp(host, on_device, size);
  return false;
}

void flow_reaches_host(struct flow *flow) {
  if (flow->is_useful)
    return;
  flow->is_useful = true;
  while (flow->source_count) { /* the list is its own stack, since chains can be very long */
    struct flow *source = flow->sources[--flow->source_count];
    if (source->is_useful)
      continue;
    source->is_useful = true;
    flow->sources = reallocate(flow->sources, flow->source_count + source->source_count + 1, sizeof source);
    while (source->source_count)
      flow->sources[flow->source_count++] = source->sources[--source->source_count];
  }
}

void flow_into(struct flow *flow, struct flow *source) {
  if (flow->is_useful)
    flow_reaches_host(source);
  if (source->is_useful || source == flow)
    return;
  for (size_t k = flow->source_count; k > 0 && k + 64 > flow->source_count; k--)
    if (flow->sources[k - 1] == source)
      return;
  flow->sources = reallocate(flow->sources, flow->source_count + 1, sizeof source);
  flow->sources[flow->source_count++] = source;
}

static void report_overwritten(uintptr_t host) {
  struct running_update update = running_update;
  finding("host-change-overwritten", update.file, update.line, update.label,
          "this copy from the device overwrites %s %" PRId64 " of `%s`, which the host has changed\n"
          "help: put `update(to: ...)` after the host's change, or leave it out of this range",
          update.element ? "element" : "byte",
          (int64_t)(host - update.base) / (int64_t)MAX(update.element, 1), update.label);
}

int check_transfer(struct mapping *mapping, struct range range, bool to_device) {
  struct shadow *shadow = shadow_of(mapping);
  size_t at = range.start - mapping->host.start, size = range.end - range.start;
  const unsigned char *host = (const void *)range.start;
  if (to_device) {
    memset(shadow->state + at, HAS_VALUE | HOST_SEEN, size);
    memcpy(shadow->seen + at, host, size);
    return 0;
  }
  flow_reaches_host(shadow->flow);
  unsigned char *coming = allocate(size, 1);
  int status = backend->read(coming, place_of(mapping, range.start), size);
  for (size_t k = 0; k < size && !status && running_update.file && !mapping->exposed; k++)
    if (host_is_newer(shadow, at + k, host + k, coming + k, 1)) {
      report_overwritten(range.start + k);
      break;
    }
  memcpy(shadow->seen + at, coming, size);
  free(coming);
  return status;
}

void check_merge(struct mapping *into, struct mapping *part) {
  struct shadow *whole = shadow_of(into), *old = shadow_of(part);
  size_t at = part->host.start - into->host.start, size = part->host.end - part->host.start;
  memcpy(whole->state + at, old->state, size);
  memcpy(whole->seen + at, old->seen, size);
  flow_into(whole->flow, old->flow);
  flow_into(old->flow, whole->flow);
  into->exposed |= part->exposed;
}

void check_drop(struct mapping *mapping) {
  if (mapping->exposed)
    flow_reaches_host(shadow_of(mapping)->flow);
  if (mapping->shadow) {
    free(mapping->shadow->state);
    free(mapping->shadow->seen);
    free(mapping->shadow);
  }
}

static void report_lost_results(void) {
  for (const struct flow *flow = flows; flow; flow = flow->next)
    if (flow->is_pending && !flow->is_useful)
      finding("result-not-copied-back", flow->file, flow->line, flow->label,
              "kernel `%s` writes %s, but nothing of `%s` ever reaches the host\n"
              "help: put `#pragma nomp update(from: %s)` before the host uses it",
              flow->kernel, flow->element, flow->label, flow->label);
}

void check_end_session(void) {
  report_lost_results();
  for (struct flow *flow; (flow = flows); free(flow)) {
    flows = flow->next;
    free(flow->sources);
    free(flow->file);
    free(flow->label);
    free(flow->element);
    free(flow->kernel);
  }
}

void check_at_exit(void) {
  if (owner != getpid() || exit_status) /* a program that gives up has no results to fetch */
    return;
  struct range rest = {0, UINTPTR_MAX};
  for (struct mapping *mapping; (mapping = mapping_lowest(rest)); rest.start = mapping->host.end)
    if (mapping->exposed)
      flow_reaches_host(shadow_of(mapping)->flow);
  report_lost_results();
  if (findings) {
    fprintf(stderr, "nomp: NOMP_CHECK found %zu problem%s\n", findings, findings > 1 ? "s" : "");
    fflush(NULL);
    _exit(1);
  }
}
