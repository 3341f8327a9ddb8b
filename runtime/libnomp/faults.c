/* Each kernel that has tested subscripts since the last wait has a word of its own. Where the host sees the
   words directly, looking at them costs nothing. */
#include "faults.h"

#include <inttypes.h>

#include "rows.h"
#include "sequences.h"

enum { FAULT_BITS = 31 };

static struct {
  struct place first;
  int32_t *visible, copy[FAULT_WORDS];
  const struct kernel *kernels[FAULT_WORDS];
  size_t count;
} faults;

static uint64_t faults_seen; /* a caller of the C API may go on after one */

static int open_words(void) {
  if (backend->on_host) {
    faults.first.buffer = faults.visible = faults.copy;
  } else if (backend->shared) {
    char *shared;
    TRY(backend->shared(&shared, &faults.first));
    faults.first.offset += SHARED_BYTES - FAULT_BYTES;
    faults.visible = memset(shared + SHARED_BYTES - FAULT_BYTES, 0, FAULT_BYTES);
  } else {
    TRY(backend->allocate(FAULT_BYTES, true, &faults.first.buffer));
  }
  return 0;
}

void faults_free(void) {
  if (faults.first.buffer && !faults.visible)
    backend->release(faults.first.buffer);
  memset(&faults, 0, sizeof faults);
}

int fault_word(struct kernel *kernel, struct place *place) {
  if (!faults.first.buffer)
    TRY(open_words());
  if (kernel->fault_word >= faults.count || faults.kernels[kernel->fault_word] != kernel) {
    if (faults.count == FAULT_WORDS)
      TRY(device_sync());
    faults.kernels[kernel->fault_word = faults.count++] = kernel;
  }
  *place = faults.first;
  place->offset += (int64_t)(kernel->fault_word * sizeof(int32_t));
  return 0;
}

bool faults_are_pending(void) { return faults.count; }

/* Stands for all that decides the launch's subscripts. 0 if some of that may change unseen. */
static uint64_t launch_digest(const struct kernel *kernel) {
  uint64_t digest = mixed(mixed(faults_seen, mappings_epoch), (uint64_t)kernel->inputs[ROUNDS]);
  for (size_t k = 0; k < kernel->signature.count; k++)
    for (int input = ADDRESS; input < INPUTS_PER_PARAMETER; input++)
      digest = mixed(digest, (uint64_t)inputs_of(kernel, k)[input]);
  for (size_t k = 0; k < kernel->variant->steering_count; k++) {
    const struct parameter *parameter = &kernel->signature.parameters[kernel->variant->steering[k]];
    const struct binding *binding = &kernel->bindings[kernel->variant->steering[k]];
    if (parameter->residence < MAPPED) {
      for (size_t at = 0; at < parameter->size; at++)
        digest = mixed(digest, (unsigned char)binding->value[at]);
    } else if (binding->mapping && !binding->mapping->exposed && !is_window(binding->mapping)) {
      digest = mixed(digest, binding->mapping->version);
    } else if (binding->pointer) {
      return 0;
    }
  }
  return digest;
}

int recall_launch(struct kernel *kernel, bool *is_rerun) {
  uint64_t digest = launch_digest(kernel);
  struct cleared *all = kernel->variant->cleared, *cleared = all;
  size_t count = COUNT(kernel->variant->cleared);
  while (cleared < all + count && cleared->launch != digest)
    cleared++;
  if (digest && cleared == all + count) {
    memmove(all + 1, all, (count - 1) * sizeof *all);
    *all = (struct cleared){digest, false};
  } else if (digest) {
    TRY(cleared->is_confirmed ? 0 : device_sync());
    *is_rerun = cleared->is_confirmed = true;
  }
  return 0;
}

static int report(const struct kernel *kernel, int32_t word) {
  size_t k = (size_t)__builtin_ctz((unsigned)word);
  while (k + FAULT_BITS < kernel->signature.count && kernel->signature.parameters[k].residence < MAPPED)
    k += FAULT_BITS;
  const struct parameter *array = &kernel->signature.parameters[k];
  const int64_t *inputs = inputs_of(kernel, k);
  int64_t size = (int64_t)MAX(array->size, 1);
  int status = fail(NOMP_USER_MAP_PTR_IS_INVALID, "kernel `%s` used `%s`", kernel->signature.name, array->label);
  if (array->line && kernel->line)
    text_printf(&failure.message, " (line %d)", array->line);
  if (is_made_of_rows(array)) {
    text_printf(&failure.message, " where that pointer is null or not mapped, or beyond its row\nhelp: map each row "
                                  "and the pointers to them, and check the subscripts");
    return status;
  }
  if (array->residence != MAPPED)
    text_printf(&failure.message, " outside %s\nhelp: check its subscripts",
                array->residence == RESULT ? "the range that is reduced" : "its declared size");
  else if (!inputs[IS_MAPPED])
    text_printf(&failure.message, ", which is null or not mapped\nhelp: map it with `update` before the loop");
  else
    text_printf(&failure.message,
                " outside its mapping, which holds elements [%" PRId64 ", %" PRId64 ")\nhelp: check its "
                "subscripts, or map the whole range in one `update`",
                inputs[MAPPING_START] / size, inputs[MAPPING_END] / size);
  text_printf(&failure.message, "; NOMP_CHECK=1 shows the element");
  return status;
}

/* The queue has drained. */
static int check_words(void) {
  size_t count = faults.count;
  int32_t *words = faults.visible ? faults.visible : faults.copy;
  faults.count = 0;
  if (count && !faults.visible)
    TRY(backend->read(words, faults.first, count * sizeof *words));
  for (size_t k = 0; k < count; k++) {
    int32_t word = words[k];
    if (!word)
      continue;
    faults_seen++;
    memset(words, 0, FAULT_BYTES);
    if (!faults.visible)
      TRY(backend->write(faults.first, words, FAULT_BYTES, true));
    return report(faults.kernels[k], word);
  }
  return 0;
}

void device_release(void *buffer) {
  sequence_end_quietly();
  backend->release(buffer);
}

int device_write(struct place to, const void *from, size_t size, bool wait) {
  TRY(sequence_end());
  return backend->write(to, from, size, wait);
}

int device_copy(struct place to, struct place from, size_t size) {
  TRY(sequence_end());
  return backend->copy(to, from, size);
}

int device_read(void *to, struct place from, size_t size) {
  TRY(sequence_end());
  TRY(backend->read(to, from, size));
  return check_words();
}

int device_sync(void) {
  TRY(sequence_end());
  TRY(backend->sync());
  return check_words();
}
