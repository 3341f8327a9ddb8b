/* The disk cache. Nothing here fails: what cannot be read is a miss, and what cannot be written is lost.
   Every file's name starts with its owner, the hash of a kernel, and a dot. */
#pragma once

#include "plan.h"

enum lookup { ABSENT, UNUSABLE, FOUND };

/* An entry is what the worker made: the toolchain's files, the kernel's own files, and then a plan.
   It is UNUSABLE if it is damaged, is not private, or one of those files has changed. */
enum lookup cache_read(const char *name, const struct text *key, struct text *entry);
void cache_write(const char *name, const struct text *key, const struct text *entry);
struct reader entry_plan(const struct text *entry);

/* Append what tells apart the compilers that the environment can pick: nothing if it picks none. */
void name_compiler(struct text *choice, const char *backend_name);

/* The path of a file with just these bytes, to free, or NULL. */
char *cache_file_holding(const char *owner, const void *bytes, size_t size);

/* Wait until no other process is compiling this kernel. A process holds at most one lock. */
void cache_lock(const char *owner);
void cache_unlock(void);
bool cache_is_private(void);
