/* For `nomp tune`: save each kernel's largest launch in $NOMP_CAPTURE_DIR, as it is just before it runs.
   `nomp.runtime.tuner.capture` reads the files. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "kernels.h"
#include "settings.h"

enum { PIECE = 16 << 20 };

/* The host bytes that the parameter stands for. */
static struct range memory_of(const struct parameter *parameter, const struct binding *binding) {
  if (parameter->residence < MAPPED)
    return (struct range){(uintptr_t)binding->value, (uintptr_t)binding->value + parameter->size};
  return binding->mapping ? binding->mapping->host : binding->staged;
}

static int save_memory(const char *path, struct range range, const struct mapping *mapping) {
  int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), status = 0;
  char *piece = mapping ? allocate(PIECE, 1) : NULL;
  bool written = fd >= 0;
  for (uintptr_t at = range.start; at < range.end && written && !status; at += PIECE) {
    size_t size = MIN(range.end - at, (size_t)PIECE);
    status = mapping ? backend->read(piece, place_of(mapping, at), size) : 0;
    written = write_all(fd, mapping ? piece : (const char *)at, size);
  }
  free(piece);
  if (fd < 0 || close(fd) || !written)
    return fail(NOMP_USER_INPUT_IS_INVALID, "cannot write %s: %s", path, strerror(errno));
  return status;
}

static int save_parameter(const struct kernel *kernel, size_t k, const char *stem, struct text *json) {
  const struct parameter *parameter = &kernel->signature.parameters[k];
  const struct binding *binding = &kernel->bindings[k];
  const struct mapping *mapping = parameter->residence < MAPPED ? NULL : binding->mapping;
  struct range range = memory_of(parameter, binding);
  uintptr_t pointer = parameter->residence < MAPPED ? range.start : (uintptr_t)binding->pointer;
  text_printf(json, "%s[%" PRIuPTR ",%" PRIuPTR ",%" PRIuPTR ",%s]", k ? "," : "", pointer, range.start, range.end,
              mapping ? "true" : "false");
  char *path = formatted("%s.%" PRIuPTR, stem, range.start);
  int status = is_empty(range) ? 0 : save_memory(path, range, mapping);
  free(path);
  return status;
}

static int save(const struct kernel *kernel, const char *stem) {
  struct text json = {0};
  int status = 0;
  text_printf(&json, "{\"line\":%d,\"kernel\":[", kernel->line);
  for (const char *const *piece = kernel->site->kernel; *piece; piece++) {
    text_printf(&json, piece == kernel->site->kernel ? "" : ",");
    text_json(&json, *piece);
  }
  text_printf(&json, "],\"device\":");
  device_describe(&json, &device);
  text_printf(&json, ",\"settings\":");
  settings_describe(&json, true);
  text_printf(&json, ",\"inputs\":[");
  for (size_t k = 0; k < LAUNCH_INPUTS + kernel->signature.count * INPUTS_PER_PARAMETER; k++)
    text_printf(&json, "%s%" PRId64, k ? "," : "", kernel->inputs[k]);
  text_printf(&json, "],\"parameters\":[");
  for (size_t k = 0; k < kernel->signature.count && !status; k++)
    status = save_parameter(kernel, k, stem, &json);
  text_printf(&json, "]}");
  char *path = formatted("%s.json", stem);
  if (!status)
    status = save_memory(path, (struct range){(uintptr_t)json.data, (uintptr_t)json.data + json.size}, NULL);
  free(path);
  text_free(&json);
  return status;
}

int capture_launch(struct kernel *kernel) {
  if (!kernel->site || (kernel->captured_bytes && kernel->bytes_touched < 2 * kernel->captured_bytes))
    return 0;
  kernel->captured_bytes = kernel->bytes_touched + 1;
  char *stem = formatted("%s/%016llx-%d", settings.capture_dir, kernel->digest[0], getpid());
  int status = save(kernel, stem);
  free(stem);
  return status;
}
