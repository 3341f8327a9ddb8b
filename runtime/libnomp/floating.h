/* The calling thread's floating-point environment. */
#pragma once

#include <fenv.h>
#include <stdbool.h>

struct floating_mode {
  bool rounds, traps; /* other than to nearest; on any exception */
  unsigned flushing;  /* of subnormal numbers to zero */
};

static inline struct floating_mode floating_mode(void) {
#if defined(__x86_64__)
  /* <fenv.h> asks the x87 unit, and misses what `_mm_setcsr` has done. */
  enum { ROUNDING = 0x6000, MASKS = 0x1f80, FLUSHING = 0x8040 };
  unsigned control = __builtin_ia32_stmxcsr();
  return (struct floating_mode){control & ROUNDING, (control & MASKS) != MASKS, control & FLUSHING};
#else
  return (struct floating_mode){fegetround() != FE_TONEAREST, fegetexcept() > 0, 0};
#endif
}

/* From the default mode. */
static inline void set_flushing(unsigned flushing) {
#if defined(__x86_64__)
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | flushing);
#else
  (void)flushing;
#endif
}

/* Drivers expect the default, and the threads that they start inherit the caller's. */
#define IN_DEFAULT_MODE(statement)                                                                           \
  do {                                                                                                       \
    fenv_t callers;                                                                                          \
    fegetenv(&callers);                                                                                      \
    fesetenv(FE_DFL_ENV);                                                                                    \
    statement;                                                                                               \
    fesetenv(&callers);                                                                                      \
  } while (0)
