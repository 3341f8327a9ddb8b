/* What `nomp.runtime.library` calls, so that Python shares libnomp's settings and its cache on disk.

   These read the environment as it is at the call. They need no session, and leave alone one that C code in
   the same process has begun. A `char *` result is the caller's to free. */
#pragma once

#include "support.h"

#pragma GCC visibility push(default)

/* Stands for this version of nomp in cache keys. */
const char *nomp_build(void);
/* JSON that lasts until the next call. It loads the drivers. */
const char *nomp_describe_devices(void);

/* As `settings_describe`. */
char *nomp_describe_settings(bool annotated);
/* Leaves `*number` alone if the variable is not set. Returns NULL, or what is wrong with the value. */
char *nomp_read_number(const char *name, int *number);
int nomp_count_threads(void);
int nomp_local_rank(void);
/* As `name_compiler`, or NULL for nothing. */
char *nomp_name_compiler(const char *backend_name);

char *nomp_cache_folder(void);
/* A private folder for libraries' caches if the user's own cannot be written, else NULL. */
char *nomp_spare_cache_folder(void);

/* As those of cache.h, but in any folder and without warnings. Reading gives the entry's plan, or NULL. */
char *nomp_cache_read(const char *folder, bool frozen, const char *name, const char *key, size_t *size);
bool nomp_cache_write(const char *folder, const char *name, const char *key, char *entry, size_t size);
/* A descriptor to `flock` and to close, or -1. */
int nomp_cache_open_lock(const char *folder, const char *owner);

#pragma GCC visibility pop
