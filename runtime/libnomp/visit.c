/* Run a step on the host, for a GPU kernel that has no useful parallelism.

   The bytes that it may touch are copied to a buffer of ours and back, so the program's own copies of its
   arrays stay as they are. */
#include "kernels.h"

enum { ALIGNMENT = 256 };

static struct {
  void *buffer;
  size_t capacity;
} room;

void visit_free(void) {
  if (room.buffer)
    cpu_backend.release(room.buffer);
  memset(&room, 0, sizeof room);
}

static int64_t start_of(const struct variant *variant, const struct visit *visit) {
  return variant->sizes.registers[visit->start];
}

static size_t bytes_in(const struct variant *variant, const struct visit *visit) {
  return (size_t)MAX(variant->sizes.registers[visit->end] - start_of(variant, visit), 0);
}

static size_t slot_of(const struct variant *variant, const struct visit *visit) {
  return round_up(bytes_in(variant, visit), ALIGNMENT) + ALIGNMENT;
}

/* Each copy is aligned as the host's array is. The step's arguments are pointed at them. */
static int copy(const struct kernel *kernel, struct step *step, bool to_host) {
  const struct variant *variant = kernel->variant;
  char *slot = room.buffer;
  for (const struct visit *visit = variant->visits; visit < variant->visits + variant->visit_count; visit++) {
    const struct binding *binding = &kernel->bindings[visit->parameter];
    int64_t start = start_of(variant, visit);
    size_t size = bytes_in(variant, visit);
    char *first = slot + ((uintptr_t)binding->pointer + (uintptr_t)start) % ALIGNMENT;
    struct place on_device = {binding->place.buffer, binding->place.offset + start};
    if (size && (to_host || visit->written))
      TRY(to_host ? device_read(first, on_device, size) : backend->write(on_device, first, size, true));
    for (size_t k = 0; k < step->call.count; k++)
      if (step->operands[k].source == FROM_BUFFER && step->operands[k].index == visit->parameter)
        step->call.arguments[k].place = (struct place){first, -start};
    slot += slot_of(variant, visit);
  }
  return 0;
}

int visit_host(const struct kernel *kernel, struct step *step) {
  const struct variant *variant = kernel->variant;
  size_t needed = 0;
  for (size_t k = 0; k < variant->visit_count; k++)
    needed += slot_of(variant, &variant->visits[k]);
  if (needed > room.capacity) {
    visit_free();
    TRY(cpu_backend.allocate(needed, false, &room.buffer));
    room.capacity = needed;
  }
  /* The copies are part of the kernel's time, but not the wait for earlier kernels. */
  double *seconds = step->call.seconds;
  step->call.seconds = NULL;
  TRY(device_sync());
  double began = now();
  TRY(copy(kernel, step, true));
  TRY(cpu_backend.run(&step->call));
  TRY(copy(kernel, step, false));
  if (seconds)
    *seconds += now() - began;
  return 0;
}
