/* Act on what a launch has recorded of `printf`, `assert` and `exit`; see `nomp.kernels.ir.output`. */
#pragma once

#include "plan.h"

/* Before and after the steps of a variant that has messages. */
int journal_open(const struct variant *variant);
int journal_close(const struct variant *variant, const char *kernel_name);
/* Whether this thread's launch has asked to end the program. */
bool journal_has_ending(void);
/* Do so, once the lock is free for the program's exit handlers. */
_Noreturn void journal_end_program(void);
