/* Drivers copy pageable memory through one pinned buffer on one thread, at a fraction of the link's speed.
   Here each thread owns two chunks: it works on one while the device copies the other. */
#include "backend.h"
#include "settings.h"

/* The least sizes at which an H200's driver was slower. Small ones must add up before memory is pinned. */
enum { LEAST_UPLOAD = 6 << 20, LEAST_DOWNLOAD = 1 << 20, WORTH_PINNING = 64 << 20, ALWAYS = 16 << 20 };
enum { BYTES_PER_LANE = 2 << 20, PAGE = 4096 };

bool is_worth_staging(size_t size, bool to_device) {
  static size_t moved;
  if (size < (to_device ? LEAST_UPLOAD : LEAST_DOWNLOAD))
    return false;
  moved = size >= ALWAYS ? WORTH_PINNING : MIN(moved + size, WORTH_PINNING);
  return moved == WORTH_PINNING;
}

struct transfer {
  const struct staging *staging;
  char *host;
  struct place place;
  size_t size, piece; /* a piece is what a chunk takes at a time */
  bool to_device;
};

static char *chunk(const struct transfer *job, int slot) {
  return job->staging->pinned + (size_t)slot * STAGING_CHUNK;
}

static size_t length(const struct transfer *job, size_t at) { return MIN(job->size - at, job->piece); }

static int start(const struct transfer *job, int slot, size_t at) {
  struct place place = {job->place.buffer, job->place.offset + (int64_t)at};
  return job->staging->start(slot, chunk(job, slot), place, length(job, at), job->to_device);
}

static int run_lane(void *argument, int lane, int lanes) {
  const struct transfer *job = argument;
  size_t at = (size_t)lane * job->piece, stride = (size_t)lanes * job->piece;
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
  size_t lanes = MAX(MIN(MIN(size / BYTES_PER_LANE, (size_t)settings.threads), STAGING_SLOTS / 2), 1);
  size_t piece = MIN((size / (2 * lanes) / PAGE + 1) * PAGE, STAGING_CHUNK);
  return in_parallel((int)lanes, run_lane, &(struct transfer){staging, host, place, size, piece, to_device});
}
