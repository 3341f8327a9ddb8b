/* A kernel stores its sums straight into the host's memory, where they show some microseconds before the driver says
   that it has ended. A solver with short kernels waits for several in each iteration. */
#include "sequences.h"

/* In seconds. A longer kernel gains nothing, and a sum that keeps its first value never shows. */
static const double PATIENCE = 125e-6;
enum { WAITS_AFTER_A_MISS = 16 };

/* The binding's `value` is what the result was before the launch. */
static bool has_arrived(const struct binding *binding, size_t size) {
  uint64_t word = __atomic_load_n((const uint64_t *)binding->shared, __ATOMIC_ACQUIRE);
  return memcmp(&word, binding->value, size);
}

static bool is_watchable(const struct binding *binding, size_t size) {
  return binding->shared && binding->staged.start == (uintptr_t)binding->pointer && size_of(binding->staged) == size;
}

bool results_arrive(const struct kernel *kernel) {
  struct variant *variant = kernel->variant;
  if (!variant->posts_results || !sequence_is_starting() || profiling || faults_are_pending())
    return false;
  if (variant->unpolled) {
    variant->unpolled--;
    return false;
  }
  double deadline = now() + PATIENCE;
  for (size_t k = 0; k < kernel->signature.count; k++) {
    const struct parameter *parameter = &kernel->signature.parameters[k];
    if (parameter->residence != RESULT)
      continue;
    if (!is_watchable(&kernel->bindings[k], parameter->size))
      return false;
    while (!has_arrived(&kernel->bindings[k], parameter->size))
      if (now() > deadline) {
        variant->unpolled = WAITS_AFTER_A_MISS;
        return false;
      }
  }
  return true;
}
