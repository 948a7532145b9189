/* Preloaded, this stops a save at the file operation that STOP_AT counts to, starting from the first mkdir("begin").
 * The process is killed there, or with DISK_FULL set, whatever needs space fails from then on. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_counting;
static int left;

static bool fails(bool needs_space) {
  if (!is_counting || left-- > 0) return false;
  if (!getenv("DISK_FULL")) raise(SIGKILL);
  errno = ENOSPC;
  return needs_space;
}

int mkdir(const char* path, mode_t mode) {
  if (strcmp(path, "begin") == 0) {
    is_counting = true;
    left = atoi(getenv("STOP_AT"));
    return 0;
  }
  return fails(true) ? -1 : syscall(SYS_mkdirat, AT_FDCWD, path, mode);
}

ssize_t write(int file, const void* data, size_t size) {
  return file > STDERR_FILENO && fails(true) ? -1 : syscall(SYS_write, file, data, size);
}

int fdatasync(int file) {
  (void)file;
  return fails(true) ? -1 : 0;
}

int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) {
  return fails(true) ? -1 : syscall(SYS_linkat, from_folder, from, to_folder, to, flags);
}

int unlinkat(int folder, const char* path, int flags) {
  return fails(false) ? -1 : syscall(SYS_unlinkat, folder, path, flags);
}

int unlink(const char* path) { return unlinkat(AT_FDCWD, path, 0); }

int close(int file) { return fails(false) ? -1 : syscall(SYS_close, file); }
