#include "recovery.h"

#include "kernels.h"
#include "settings.h"

enum { TRANSFER_CHUNK = 8 << 20 };

bool device_is_unfit, backend_is_exposed;

static struct mapping *mapping_after(uintptr_t address) {
  return mapping_lowest((struct range){address, UINTPTR_MAX});
}
#define EACH_MAPPING(each)                                                                                   \
  for (struct mapping *each = mapping_after(0); each; each = mapping_after(each->host.end))

/* A lost mapping stays, so that using it is an error and never a silent copy of the host's older data.
   Windows go: their addresses are free for the program's next allocations. */
static void lose_mappings(void) {
  EACH_MAPPING(each) each->window = NULL;
  uintptr_t done = 0;
  for (struct mapping *each; (each = mapping_after(done));) {
    done = each->host.end;
    bool was_window = is_window(each);
    each->adopted = true; /* nothing is left to release */
    each->first.buffer = LOST_BUFFER;
    each->version++;
    if (was_window)
      mapping_drop(each);
  }
  mappings_epoch++;
}

bool device_was_reset(void) {
  if (!backend->was_reset || !backend->was_reset())
    return false;
  kernels_unload();
  workspace_free();
  lose_mappings();
  return true;
}

int device_recover(void) { return device_was_reset() ? backend->open(device.number) : 0; }

void forget_lost_mappings(struct range range) {
  struct range rest = range;
  for (struct mapping *each; backend->was_reset && (each = mapping_lowest(rest));) {
    rest.start = each->host.end;
    if (each->first.buffer == LOST_BUFFER && overlap(each->host, range) == each->host.end - each->host.start)
      mapping_drop(each);
  }
}

static int copy_mapping(const struct mapping *mapping, const struct backend *from, void **buffer) {
  TRY(backend->allocate(mapping->capacity, true, buffer));
  size_t size = mapping->host.end - mapping->host.start;
  char *chunk = allocate(MIN(size, TRANSFER_CHUNK), 1);
  int status = 0;
  for (size_t at = 0; at < size && !status; at += TRANSFER_CHUNK) {
    size_t length = MIN(size - at, TRANSFER_CHUNK);
    if (!(status = from->read(chunk, place_of(mapping, mapping->host.start + at), length)))
      status = backend->write((struct place){*buffer, mapping->first.offset + (int64_t)at}, chunk, length, true);
  }
  free(chunk);
  return status;
}

/* All of them move to the current back end, or none. */
static int move_mappings(const struct backend *from, size_t count) {
  void **buffers = allocate(count, sizeof *buffers), **next = buffers;
  int status = 0;
  EACH_MAPPING(each) status = status ? status : copy_mapping(each, from, next++);
  next = buffers;
  EACH_MAPPING(each) {
    void *buffer = *next++;
    if (!status) {
      from->release(each->first.buffer);
      each->first.buffer = buffer;
    } else if (buffer) {
      backend->release(buffer);
    }
  }
  free(buffers);
  mappings_epoch++;
  return status;
}

static int fall_back(size_t mappings) {
  const struct backend *old = backend;
  struct device old_device = device;
  TRY(device_sync());
  kernels_unload();
  workspace_free();
  int status = device_open_next();
  if (!status)
    (status = move_mappings(old, mappings)) ? backend->close() : old->close();
  if (status) {
    backend = old;
    device = old_device;
  }
  return status;
}

bool backend_fell_back(void) {
  bool is_unfit = device_is_unfit, is_pinned = backend_is_exposed;
  device_is_unfit = false;
  if (!is_unfit)
    return false;
  size_t mappings = 0;
  EACH_MAPPING(each) {
    is_pinned |= each->exposed || each->adopted;
    mappings++;
  }
  if (is_pinned) {
    text_printf(&failure.message,
                "\nnote: nomp stays on %s, since the program has asked for its name, its "
                "queue or its memory",
                backend->name);
    return false;
  }
  char *cause = formatted("%s", failure.message.data);
  const char *skipped = backend->name;
  bool moved = !fall_back(mappings);
  if (moved)
    say(WARNINGS, "nomp: warning: skipping the %s back end, and running on %s: %s", skipped, backend->name,
        cause);
  else
    text_printf(&failure.message, "\nnote: while leaving the %s back end, because %s", skipped, cause);
  free(cause);
  return moved;
}
