/* Copies of unmapped arrays that stay on the device between a thread's launches. Callers hold the lock. */
#pragma once

#include "directives.h"

/* Call `run` with the launch's unmapped arrays on the device, and leave them there if the thread is watched. */
int with_kept_arrays(const struct directive_launch *launch, int (*run)(const struct directive_launch *));
/* Whether the launch finds these bytes in a kept copy, and so in no mapping of the program's. */
bool is_only_kept(struct range range);
/* Make the host's copy of these bytes current. With `writes`, the host is about to change them. */
int kept_touch(struct range range, bool writes);
/* Bring back, and stop keeping, the arrays that overlap these bytes. */
int kept_give_up(struct range range);
/* Bring all that the thread keeps back to the host. */
int kept_flush(void);
/* This memory has come to its end, so nothing may be copied back to it. */
void kept_discard(struct range range);
/* Whether the launch in progress has its rows from a pack that outlasts it. */
extern bool rows_are_kept;

/* watch.c */

/* The thread's `enum nomp_watching`. */
extern __thread int watching;
/* After a change to what the thread keeps, or to the mappings. */
void watch_if_needed(void);
/* The heap block or variable that holds the byte. An automatic one is known only if its end will be announced. */
struct range known_object_at(uintptr_t address);

/* implicit.c */

/* `nomp_directive_launch`, with the kernel's work. */
int launch_directive(const struct nomp_site *site, const volatile void *const *arguments,
                     const unsigned long long *sizes, int launching, double work);

/* neighbours.c */

/* If so, only the bytes that a kernel has changed may be copied back, by `merge_changes`. */
bool shares_memory(void);
void merge_changes(char *host, const char *before, const char *after, size_t size);

/* kept.c, for watch.c. They need no lock. */
bool keeps_any(void);
/* False if touching these bytes surely needs no more than this call has done. */
bool needs_lock_to_touch(struct range range, bool writes);
