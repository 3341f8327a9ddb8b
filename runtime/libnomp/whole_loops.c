/* Choose between the kernel of a whole time loop, and the host's loop around the kernels of its sweeps.

   The whole loop never waits for a sum. But it tests its subscripts in every trip, and each sweep must run on the
   device, so it gains only where a trip is brief and yet worth its launches. */
#include "allocations.h"
#include "kept.h"
#include "sequences.h"

/* Of all its arrays. */
enum { LEAST_BYTES = 1 << 18, MOST_BYTES = 1 << 26 };
enum { FEWEST_TRIPS = 8 };

static size_t bytes_used(const struct kernel *kernel, const void *const *arguments, const unsigned long long *sizes) {
  size_t bytes = 0;
  for (size_t k = 0; k < kernel->signature.count; k++) {
    uintptr_t pointer = (uintptr_t)arguments[k];
    if (kernel->signature.parameters[k].residence != MAPPED || !pointer)
      continue;
    struct range used = parameter_reach(kernel, k, pointer, sizes[k]);
    bytes += MIN(size_of(is_empty(used) ? known_object_at(pointer) : used), (size_t)MOST_BYTES + 1);
  }
  return bytes;
}

/* A tuning file is for the sweeps' own kernels. `bytes` stays 0 unless it is to run. */
static int weigh(const struct nomp_site *site, const void *const *arguments, const unsigned long long *sizes,
                 size_t *bytes) {
  struct kernel *kernel;
  if (backend->on_host || !device.has_double || settings.fuse == FUSE_NEVER || settings.check ||
      settings.capture_dir || settings.tuning_file)
    return 0;
  TRY(kernel_at(site, &kernel));
  kernel->is_whole_loop = kernel->record->is_optional = true;
  kernel->stayed_on_host = true; /* so it draws no warning if it cannot run */
  size_t used = kernel_derive_ranges(kernel, arguments) ? 0 : bytes_used(kernel, arguments, sizes);
  *bytes = settings.fuse >= FUSE_EAGERLY || (used >= LEAST_BYTES && used <= MOST_BYTES) ? used : 0;
  if (!*bytes)
    kernel_end_lookup(kernel);
  return 0;
}

int nomp_watch_whole_loop(const struct nomp_site *site, const volatile void *const *arguments,
                          const unsigned long long *sizes, double trips) {
  size_t bytes = 0;
  if (watching & nomp_in_region && trips >= FEWEST_TRIPS)
    IN_SESSION(site->file, site->line, weigh(site, (const void *const *)arguments, sizes, &bytes));
  double work = trips * (double)bytes; /* about a node of the syntax tree for each byte */
  return bytes && nomp_watch_launch(site, arguments, sizes, nomp_may_stay | nomp_is_found, work);
}
