#include "report/index/pins.h"

#include "base/keys.h"
#include "base/text.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>

/* Left for all else. */
enum { SPARE_DESCRIPTORS = 512 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static mt_keys paths;
static MT_LIST(int) files;

static int open_trace(const char *path) {
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

void mt_pin_trace(const char *path) {
    struct rlimit limit;
    pthread_mutex_lock(&lock);
    bool is_wanted = getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
                     files.count + SPARE_DESCRIPTORS < limit.rlim_cur &&
                     mt_find_key(&paths, path, strlen(path)) == SIZE_MAX;
    int file = is_wanted ? open_trace(path) : -1;
    if (file >= 0) {
        mt_key_number(&paths, path, strlen(path));
        *MT_APPEND(files) = file;
    }
    pthread_mutex_unlock(&lock);
}

int mt_open_pinned(const char *path) {
    pthread_mutex_lock(&lock);
    size_t row = mt_find_key(&paths, path, strlen(path));
    int pinned = row == SIZE_MAX ? -1 : files.items[row];
    pthread_mutex_unlock(&lock);
    return pinned < 0 ? open_trace(path) : fcntl(pinned, F_DUPFD_CLOEXEC, 0);
}
