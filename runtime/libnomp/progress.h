/* A line on the terminal, once a run has spent long compiling. It is erased before anything else prints. */
#pragma once

enum { PROGRESS_MILLISECONDS = 250 };

/* The program starts to wait for a variant of this kernel, or with NULL for a signature. */
void progress_begin(const char *name);
void progress_show(void);
void progress_hide(void);
void progress_end(void);
