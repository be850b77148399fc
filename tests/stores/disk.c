/* Preloaded, it keeps in the folder $DISK only what a process has flushed, which is all that a power cut need leave.
   It adds the name of each flushed file to $DISK/flushes. For one folder of files, and one writer at a time. */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void keep_content(int file, int disk, const char *name) {
    static char buffer[1 << 16];
    int copy = openat(disk, name, O_WRONLY | O_CREAT, 0600);
    off_t size = 0;
    for (ssize_t n; (n = pread(file, buffer, sizeof buffer, size)) > 0; size += n)
        if (write(copy, buffer, n) != n) abort();
    if (ftruncate(copy, size)) abort();
    close(copy);
}

static void keep_removals(int folder, int disk) {
    DIR *names = fdopendir(dup(disk));
    for (struct dirent *entry; (entry = readdir(names));)
        if (strcmp(entry->d_name, "flushes") && faccessat(folder, entry->d_name, F_OK, 0))
            unlinkat(disk, entry->d_name, 0);
    closedir(names);
}

int fsync(int file) {
    char link[64], path[4096] = "";
    struct stat status;
    sprintf(link, "/proc/self/fd/%d", file);
    if (readlink(link, path, sizeof path - 1) < 0 || fstat(file, &status)) abort();
    const char *name = strrchr(path, '/') + 1;
    int disk = open(getenv("DISK"), O_RDONLY);
    if (S_ISDIR(status.st_mode)) keep_removals(file, disk);
    else keep_content(file, disk, name);
    int flushes = openat(disk, "flushes", O_WRONLY | O_CREAT | O_APPEND, 0600);
    dprintf(flushes, "%s\n", name);
    close(flushes);
    close(disk);
    return 0;
}

int fdatasync(int file) { return fsync(file); }
