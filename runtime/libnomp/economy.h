/* When the host does better than the device in watched code. The estimates are the same on every machine, so
   that a program behaves alike from run to run. All of this is the calling thread's own, and needs no lock. */
#pragma once

#include "support.h"

/* How many small transfers cost as much as one of these bytes. */
size_t small_transfers_worth(size_t bytes);

/* Whether a loop of host code has lately cost more on the device than it would have on the host.
   `work` is in nodes of its syntax tree. */
bool has_been_wasteful(const struct nomp_site *site, double work);
bool outweighs_launch(double work);

/* What happens. A launch that `is_short` would not be made but for its data. */
void count_launch(const struct nomp_site *site, double work, bool is_short);
void count_transfer(size_t bytes);
/* Before a launch whose rows must be looked for, and then for those that it adds to the pack. */
void count_survey(const struct nomp_site *site, size_t rows);
void count_packing(size_t bytes);
void count_touch(void);

/* Whether the host has worked alone for so long that it would run faster with these bytes not kept. */
bool is_idle(size_t kept_bytes);
void count_takeover(void);
