/* Drivers copy pageable memory through one pinned buffer on one thread, at a fraction of the link's speed.
   Here each thread owns two chunks: it works on one while the device copies the other. */
#include "backend.h"
#include "settings.h"

struct transfer {
  const struct staging *staging;
  char *host;
  struct place place;
  size_t size;
  bool to_device;
};

static char *chunk(const struct transfer *job, int slot) {
  return job->staging->pinned + (size_t)slot * STAGING_CHUNK;
}

static size_t length(const struct transfer *job, size_t at) { return MIN(job->size - at, STAGING_CHUNK); }

static int start(const struct transfer *job, int slot, size_t at) {
  struct place place = {job->place.buffer, job->place.offset + (int64_t)at};
  return job->staging->start(slot, chunk(job, slot), place, length(job, at), job->to_device);
}

static int run_lane(void *argument, int lane, int lanes) {
  const struct transfer *job = argument;
  size_t at = (size_t)lane * STAGING_CHUNK, stride = (size_t)lanes * STAGING_CHUNK;
  int slot = 2 * lane;
  if (!job->to_device && at < job->size)
    TRY(start(job, slot, at));
  for (; at < job->size; at += stride, slot ^= 1) {
    if (job->to_device) {
      TRY(job->staging->finish(slot));
      memcpy(chunk(job, slot), job->host + at, length(job, at));
      TRY(start(job, slot, at));
    } else {
      if (at + stride < job->size)
        TRY(start(job, slot ^ 1, at + stride));
      TRY(job->staging->finish(slot));
      memcpy(job->host + at, chunk(job, slot), length(job, at));
    }
  }
  TRY(job->staging->finish(slot));
  return job->staging->finish(slot ^ 1);
}

int staged_transfer(const struct staging *staging, char *host, struct place place, size_t size,
                    bool to_device) {
  struct transfer job = {staging, host, place, size, to_device};
  size_t lanes = MIN(MIN(size / (2 * STAGING_CHUNK), (size_t)settings.threads), STAGING_SLOTS / 2);
  return in_parallel((int)MAX(lanes, 1), run_lane, &job);
}
