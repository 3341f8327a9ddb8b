/* A session runs from initialising to finalizing. One lock guards all of libnomp's state. */
#pragma once

#include "recovery.h"

void session_lock(void);
bool session_try_lock(void);
void session_unlock(void);

int session_begin(int argc, const char *const *argv);
/* Begin from the environment if need be, and check that the device can be used. */
int session_require(void);
int session_end(void);

/* Lock. Returns the program's `errno`, which a pragma must leave as it was. */
int pragma_enter(void);
/* Unlock, or end the program if the status is a failure. */
void pragma_leave(int status, const char *file, int line, int saved_errno);

/* Set `status` from `call`, which is repeated on the next back end if this one cannot compile its kernel. */
#define ON_A_FIT_BACKEND(status, call)                                                                       \
  while (((status) = (call)) && backend_fell_back())                                                         \
  continue

/* Run `call` under the lock in a live session. */
#define IN_SESSION(file, line, call)                                                                         \
  do {                                                                                                       \
    int saved_errno = pragma_enter(), session_status = session_require();                                    \
    if (!session_status)                                                                                     \
      ON_A_FIT_BACKEND(session_status, call);                                                                \
    pragma_leave(session_status, file, line, saved_errno);                                                   \
  } while (0)

/* Drop the C API's kernel ids and error records. */
void api_forget(void);
/* Unlock, and turn a failure into an error id. */
int api_leave(int status);
