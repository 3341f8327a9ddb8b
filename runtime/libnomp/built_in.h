/* Kernels that `-fnomp-aot` has compiled into the program. `nomp.runtime.ahead` writes them. */
#pragma once

#include "kernels.h"

/* Copy the kernel's notes to `built_in`. Under NOMP_CHECK there are none, since they have no checks. */
void built_in_find(struct kernel *kernel);
void built_in_unload(struct kernel *kernel);
void built_in_free(struct kernel *kernel);

/* The best variant for this device and `inputs`, which may not be loaded yet. It is `enough` if compiling
   one would gain little. Fails, with the reason, if there is none. */
int built_in_choose(const struct kernel *kernel, struct variant **variant, bool *is_enough);

/* Whether one of the program's modules has this kernel, for any target and any libnomp. */
bool is_built_in(const char *note_name);
bool program_is_static(void);
/* Whether nomp is still where the program was built to find it. */
bool can_compile(void);
/* By compiling them, or in a frozen cache. */
bool may_find_other_variants(void);
/* False if the program cannot compile, and has kernels only for other back ends. */
bool may_have_kernels_for(const struct backend *wanted);
/* Add to the latest failure if the program's kernels are for another libnomp. */
void note_other_build(const struct kernel *kernel);
