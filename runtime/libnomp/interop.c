/* Share device memory and the queue with code that the program wrote itself. */
#include "sequences.h"
#include "session.h"

void *nomp_device_buffer(const void *host, ptrdiff_t *offset) {
  struct place place = {0};
  bool ambiguous = false;
  session_lock();
  if (backend)
    device_was_reset();
  uintptr_t pointer = (uintptr_t)host;
  struct mapping *mapping = mapping_holding(range_from(pointer, 0, 1));
  if (!mapping)
    mapping = mapping_for(pointer, (struct range){0, 0}, &ambiguous);
  if (mapping && !ambiguous && mapping->first.buffer != LOST_BUFFER) {
    sequence_end_quietly();
    mapping->exposed = true;
    place = place_of(mapping, pointer);
  }
  session_unlock();
  if (offset)
    *offset = place.offset;
  return place.buffer;
}

void *nomp_device_ptr(const void *host) {
  ptrdiff_t offset;
  void *buffer = nomp_device_buffer(host, &offset);
  if (buffer && !strcmp(nomp_backend(), "opencl"))
    return offset ? NULL : buffer;
  return (void *)((uintptr_t)buffer + (uintptr_t)offset);
}

int nomp_adopt(void *host, size_t bytes, void *device_memory) {
  session_lock();
  int status = session_require();
  return api_leave(status ? status
                          : mappings_adopt((uintptr_t)host, bytes, (struct place){device_memory, 0}));
}

const char *nomp_backend(void) {
  session_lock();
  int status = session_require();
  const char *name = status ? NULL : backend->name;
  backend_is_exposed = true;
  api_leave(status);
  return name;
}

static void *queue_of(const struct backend *wanted) {
  session_lock();
  int status = session_require();
  sequences_stop(); /* the program may wait for the queue, or time it */
  void *queue = !status && backend == wanted ? backend->queue() : NULL;
  backend_is_exposed = true;
  api_leave(status);
  return queue;
}

void *nomp_cuda_stream(void) { return queue_of(&cuda_backend); }

void *nomp_opencl_queue(void) { return queue_of(&opencl_backend); }
