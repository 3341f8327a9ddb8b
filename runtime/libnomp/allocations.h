/* Which of the host's objects a pointer lies in, for arrays whose used range cannot be derived. */
#pragma once

#include "mappings.h"

struct dl_phdr_info;
/* What a module's `k`th program header has loaded, or an empty range. */
struct range loaded_segment(const struct dl_phdr_info *module, size_t k);

/* The block from `malloc` or its kin that holds the byte, or an empty range. */
struct range heap_block_at(uintptr_t address);

/* Have `heap_epoch` change when that block is freed. */
void heap_watch(struct range block);
uint64_t heap_epoch(void);

/* Whether the byte is in a frame of this thread. */
bool is_on_stack(uintptr_t address);

enum { SMALLEST_PAGE = 4096 };
/* Whether a heap block starts or ends on the byte's page. */
bool heap_has_edge_near(uintptr_t address);
/* Whether the byte's page is surely in use: by the heap, the program's file or this thread's frames. It needs no lock. */
bool is_on_live_page(uintptr_t address);

/* The heap block or static variable that holds the byte, or an empty range. */
struct range object_at(uintptr_t address);

/* The same, but empty where a file has no symbol for the variable. */
struct range named_object_at(uintptr_t address);

/* Whether the host has memory for all of it. Unlike `host_has` it takes no longer for a long range, but may miss a
   guard page in the middle. */
bool is_unbroken(struct range range);

/* Readable memory that covers all that C lets the pointer reach: its object if that is known, or else its
   thread's stack or its run of pages. It is empty if the host has no memory there. */
struct range allocation_around(uintptr_t pointer);
/* Whether what that returned can be read, and covers its objects, for as long as `heap_epoch` stays. */
bool allocation_watch(struct range allocation);
